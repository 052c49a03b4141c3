#!/usr/bin/env bash
# wine.sh FOLDER: sets up Windows' own CPython under Wine, and writes FOLDER/python, which runs it.
# Needs micromamba, uv, and Debian's wine, wine64 and gcc-mingw-w64-x86-64-win32.
set -euo pipefail
for program in micromamba uv wine x86_64-w64-mingw32-gcc; do
  command -v "$program" >/dev/null || { echo "$program is missing. See $0." >&2; exit 1; }
done
root=$(cd "$(dirname "$0")/../.." && pwd)
folder=$(realpath --canonicalize-missing "$1")
packages=$folder/cpython/Lib/site-packages
export WINEPREFIX=$folder/wine WINEDEBUG=-all
rm -rf "$folder/cpython"
mkdir -p "$folder"

# From 3.12 on, Python reads the platform through WMI, and Wine 8 has too little of that.
micromamba create --yes --quiet --prefix "$folder/cpython" --platform win-64 \
  --override-channels --channel conda-forge python=3.11
install() { uv pip install --quiet --python-platform windows --python-version 3.11 "$@"; }
install --target "$packages" --constraints "$root/requirements.lock" \
  --requirements "$root/pyproject.toml" --extra mcp --extra local \
  distributed fastapi hypothesis ipykernel matplotlib nbval pandas polars pypdf pytest pytest-timeout uvicorn
install --target "$folder/ipykernel6" --no-deps ipykernel==6.31.0 nest-asyncio==1.6.0

wine winecfg -v win10 2>/dev/null
winepath --windows "$root" >"$packages/gptmagic.pth"

# Extensions written in Rust get their random bytes from a library that Wine 8 does not have.
x86_64-w64-mingw32-gcc -shared -x c - -ladvapi32 \
  -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll" <<'SOURCE'
#include <windows.h>
#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(void *buffer, SIZE_T length) {
    return RtlGenRandom(buffer, (ULONG) length);
}
SOURCE

models=$(dirname "$(python -m gptmagic.models.local)")
# In a session of its own, a test's Ctrl-C cannot reach the terminal. Wine wants pipes for output.
cat >"$folder/python" <<LAUNCHER
#!/usr/bin/env bash
set -o pipefail
export WINEPREFIX='$WINEPREFIX' WINEDEBUG=-all GPTMAGIC_MODEL_DIR='Z:$models'
# NumPy needs Microsoft's C library, which comes with this Python. A crash must not wait.
export WINEDLLOVERRIDES='ucrtbase=n,b;winedbg.exe=d'
setsid --wait wine '$folder/cpython/python.exe' "\$@" </dev/null 2>&1 | cat
LAUNCHER
chmod +x "$folder/python"
