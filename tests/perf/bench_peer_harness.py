"""What bench_peer.py compares with: lm-evaluation-harness at its fastest, in an environment of its own.

python bench_peer_harness.py ORDER.json REPLIES.json
"""

import json
import sys
import tempfile
from pathlib import Path


def replies(order, folder):
    from lm_eval import simple_evaluate
    from lm_eval.tasks import TaskManager

    task = {
        "task": "prompts",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": order["prompts"]}},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "prompt",
        "doc_to_target": "prompt",
        "generation_kwargs": {"until": [], "do_sample": False, "max_gen_toks": order["cap"]},
        "metric_list": [{"metric": "exact_match"}],
    }
    (folder / "prompts.yaml").write_text(json.dumps(task))
    done = simple_evaluate(
        **order["settings"],
        tasks=["prompts"],
        task_manager=TaskManager(include_path=str(folder), include_defaults=False),
        apply_chat_template=True,
        predict_only=True,
        log_samples=True,
        bootstrap_iters=0,
    )
    samples = sorted(done["samples"]["prompts"], key=lambda sample: sample["doc_id"])
    return [sample["resps"][0][0] for sample in samples]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        texts = replies(json.loads(Path(sys.argv[1]).read_bytes()), Path(scratch))
    Path(sys.argv[2]).write_text(json.dumps(texts))
