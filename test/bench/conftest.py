import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))
# Triton reads this when a kernel is defined, and then runs it on the host.
os.environ["TRITON_INTERPRET"] = "1"
