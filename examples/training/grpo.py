"""Trains a small chat model with TRL's GRPO, and saves it. It needs `pip install trl==1.21.0`.

    python examples/training/grpo.py vague/train --steps 3

The defaults are small enough for a CPU.
"""

import argparse
import os
import sys

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")

import torch
from trl import GRPOConfig

from pytest_birdinteract import BirdiError
from pytest_birdinteract.training import TrainingSet
from pytest_birdinteract.training.trl import EpisodeTrainer


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task_set")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--group", type=int, default=2, help="rollouts of one task in each step")
    parser.add_argument("--reply-tokens", type=int, default=48)
    parser.add_argument("--tokens", type=int, default=1200, help="the most that a conversation may take")
    parser.add_argument("--out", default="trained")
    options = parser.parse_args()

    on_gpu = torch.cuda.is_available()
    config = GRPOConfig(
        output_dir=options.out,
        max_steps=options.steps,
        num_generations=options.group,
        per_device_train_batch_size=options.group,
        max_completion_length=options.reply_tokens,
        use_cpu=not on_gpu,
        bf16=on_gpu,
        gradient_checkpointing=on_gpu,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
    )
    with TrainingSet(options.task_set, mode="a") as tasks:
        trainer = EpisodeTrainer(options.model, tasks, args=config, max_length=options.tokens)
        trainer.train()
        trainer.save_model()


if __name__ == "__main__":
    try:
        main()
    except BirdiError as error:
        sys.exit(str(error))
