"""`birdi setup`: gets an official set ready to run from any folder."""
