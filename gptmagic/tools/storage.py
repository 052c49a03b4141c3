"""Where fetched repositories and installed requirements are kept."""

from pathlib import Path

import platformdirs

from gptmagic.models.replay import cache_folder
from gptmagic.options import Options

VERSION = 1


def storage_folder(options: Options, kind: str) -> Path:
    """The cache's folder for one `kind` of thing. Raises `OSError` if it cannot be made."""
    cache = cache_folder(options) if options.cache_dir else platformdirs.user_cache_path("gptmagic")
    folder = cache / f"{kind}-v{VERSION}"
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")  # the replies beside it may be committed
    return folder
