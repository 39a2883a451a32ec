# The file for verl's actor_rollout_ref.rollout.agent.agent_loop_config_path.
- name: birdi
  _target_: pytest_birdinteract.training.verl.EpisodeLoop
  # Keywords of TrainingSet.
  options:
    mode: a
