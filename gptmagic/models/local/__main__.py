"""`python -m gptmagic.models.local [MODEL]` downloads a local model ahead of its first use."""

import argparse
import asyncio
import sys

from gptmagic.errors import ModelError
from gptmagic.models.local.startup import prepare
from gptmagic.models.local.weights import DEFAULT_NAME, locate
from gptmagic.runtime.progress import StatusLine


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m gptmagic.models.local",
        description="Download a local model unless it is there, and print the path of its file.",
    )
    parser.add_argument(
        "model",
        nargs="?",
        default=DEFAULT_NAME,
        help="local, local:smollm3 or local:OWNER/REPO/FILE.gguf",
    )
    try:
        weights = locate(parser.parse_args().model)
        with StatusLine(sys.stderr) as status:
            asyncio.run(prepare(weights, status.show))
    except ModelError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    print(weights.path)


if __name__ == "__main__":
    main()
