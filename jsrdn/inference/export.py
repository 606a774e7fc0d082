"""A model for use elsewhere: as safetensors without its training state, or as ONNX."""

from pathlib import Path

from jsrdn.errors import UserError
from jsrdn.models.model_file import FORMAT_VERSION, ModelFile


def export(
    source: Path, out: Path, half: bool = False, sr_only: bool = False, overwrite: bool = False
) -> None:
    suffix = out.suffix.lower()
    if suffix not in (".safetensors", ".onnx"):
        raise UserError(f"Cannot tell a format from the name {out}. End it with .safetensors or .onnx.")
    if half and suffix == ".onnx":
        raise UserError("--half is for .safetensors only. Leave it out.")
    file = ModelFile.read(source)
    if out.exists() and out.samefile(file.path):
        raise UserError(f"{out} is the file to export. Choose another --out.")
    if out.exists() and not overwrite:
        raise UserError(f"{out} exists. Choose another --out, or add --overwrite.")
    changes = {"training": None, "format_version": FORMAT_VERSION} | ({"detector": None} if sr_only else {})
    description = file.description.model_copy(update=changes)
    weights = {name: t for name, t in file.weights.items() if not sr_only or name.startswith("sr.")}
    if suffix == ".onnx":
        from jsrdn.inference.onnx_graph import write_onnx

        write_onnx(ModelFile(file.path, description, weights), out)
        return
    if half:
        # Kernels only: they are nearly all of the size, and batch norm's variances need the range.
        weights = {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in weights.items()}
    ModelFile(out, description, weights).write()
