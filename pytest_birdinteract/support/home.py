"""Where things that outlive a run are kept."""

import os
from pathlib import Path


def birdi_home() -> Path:
    if chosen := os.environ.get("BIRDI_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("pytest-birdinteract", appauthor=False)
