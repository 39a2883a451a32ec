# Save as .gitlab-ci.yml. requirements.txt must install pytest-birdinteract, and OPENAI_API_KEY must be a
# masked CI/CD variable.
# Commit baseline.jsonl, from `birdi baseline`. To accept a change, copy the report artifact's over it.
default:
  image: python:3.12
  before_script:
    - pip install -r requirements.txt

stages: [play, score]

shard:
  stage: play
  parallel: 4
  script:
    # A gate of 0 fails an incomplete shard, and lets wrong answers through to the merged run.
    - >-
      pytest --birdi-set=demo --birdi-model=gpt-5.4 -n 8
      --birdi-shard=$CI_NODE_INDEX/$CI_NODE_TOTAL --birdi-run-dir=shards/$CI_NODE_INDEX
      --birdi-repeats=3 --birdi-hide-gold --birdi-max-cost=5 --birdi-fail-under=0
  artifacts:
    when: always
    paths: [shards/]
    exclude: ["shards/*/private/**/*"]

score:
  stage: score
  when: always
  script:
    - birdi merge shards/* --out run
    - birdi report run --html report.html --junit junit.xml
    - birdi baseline run --out run/baseline.jsonl
    - birdi compare baseline.jsonl run --fail-on-lost --html comparison.html --markdown comparison.md
  artifacts:
    name: report
    when: always
    paths: [report.html, comparison.html, comparison.md, run/baseline.jsonl]
    reports:
      junit: junit.xml
