"""What `init` and `run` start from: the default image, a name, and a script for an empty folder."""

import re
from pathlib import Path

# It has gcc, for torch.compile, and kernels for every GPU from the T4 on. CUDA 13 needs driver 580 or later.
DEFAULT_IMAGE = "pytorch/pytorch:2.13.0-cuda13.0-cudnn9-runtime"
SCHEMA_FILE = ".gpubatch/workload.schema.json"
STARTER_SCRIPT = "train.py"
# Placeholders, so that a workload can be checked before it is complete.
REQUIRED_FIELDS = {"name": "any", "image": "any", "command": ["any"]}

SCRIPT = '''\
"""A starter job: it fits a line by gradient descent. Put your own work in its place."""

import json
import os
from pathlib import Path

epochs = int(os.environ.get("GPUBATCH_PARAM_EPOCHS", "3"))
output = Path(os.environ.get("GPUBATCH_OUTPUT_DIR", "."))
print("Input:", os.environ.get("GPUBATCH_INPUT", "none"))

points = [(x / 10, 2 * x / 10) for x in range(10)]
slope = 0.0
for epoch in range(1, epochs + 1):
    for x, y in points:
        slope -= 0.3 * (slope * x - y) * x
    loss = sum((slope * x - y) ** 2 for x, y in points) / len(points)
    print(f"Epoch {epoch}: loss {loss:.5f}")

# Every file in this folder is kept, and result.json becomes the job's result.
(output / "result.json").write_text(json.dumps({"loss": loss, "slope": slope}))
'''


def name_for(folder: Path, prefix: str = "") -> str:
    words = re.sub(r"[^A-Za-z0-9_]+", "-", folder.name).strip("-_").lower()
    return f"{prefix}{words or 'job'}"[:48]
