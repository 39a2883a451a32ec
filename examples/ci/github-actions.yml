# Save as .github/workflows/bird-interact.yml. requirements.txt must install pytest-birdinteract.
# Commit baseline.jsonl, from `birdi baseline`. To accept a change, copy the report artifact's over it.
name: BIRD-Interact
on: [workflow_dispatch, pull_request]
permissions:
  contents: read

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      # A gate of 0 fails an incomplete shard, and lets wrong answers through to the merged run.
      - run: >-
          pytest --birdi-set=demo --birdi-model=gpt-5.4 -n 8
          --birdi-shard=${{ matrix.shard }}/4 --birdi-run-dir=shards/${{ matrix.shard }}
          --birdi-repeats=3 --birdi-hide-gold --birdi-max-cost=5 --birdi-fail-under=0
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          path: |
            shards/${{ matrix.shard }}
            !shards/${{ matrix.shard }}/private

  score:
    needs: shard
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: shards
      - run: birdi merge shards/* --out run
      - run: birdi report run --html report.html
      - run: birdi baseline run --out run/baseline.jsonl
      - run: >-
          birdi compare baseline.jsonl run --fail-on-lost
          --html comparison.html --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: report
          path: |
            report.html
            comparison.html
            run/baseline.jsonl
