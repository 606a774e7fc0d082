from pathlib import Path

ROOT = Path(__file__).parents[2]
STORED_FILES = ROOT / "tests" / "data"
UPRIGHT_MODEL = ROOT / "data" / "weights" / "upright.safetensors"  # what release 0.13 shipped
