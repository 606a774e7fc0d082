"""A model for use elsewhere: a model file with graphs and without training state, or one ONNX graph."""

from dataclasses import replace
from pathlib import Path

from jsrdn.deploy.graphs import standalone_graph
from jsrdn.deploy.packing import with_graphs
from jsrdn.errors import UserError, first_line
from jsrdn.inference.model_format import DETECT_INT8, FORMAT_VERSION
from jsrdn.models.model_file import ModelFile
from jsrdn.utils.files import atomic_write


def export(
    source: Path, out: Path, half: bool = False, sr_only: bool = False, overwrite: bool = False
) -> list[str]:
    """Returns notes for the user."""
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
    if half:
        # Kernels only: they are nearly all of the size, and batch norm's variances need the range.
        weights = {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in weights.items()}
    file = ModelFile(file.path, description, weights)
    if suffix == ".onnx":
        _write_onnx(file, out)
        return []
    notes = []
    try:
        file = with_graphs(file)
        if description.detector and DETECT_INT8 not in file.tensors:
            notes.append(
                "its detector stays in fp32, since a trial on generated scenes could not confirm int8"
            )
    except UserError as error:
        notes.append(f"it has no graphs, so predicting with it needs the train extra: {first_line(error)}")
    replace(file, path=out).write()
    return notes


def _write_onnx(file: ModelFile, out: Path) -> None:
    model = file.build()
    try:
        graph = standalone_graph(model, file.description)
    except UserError as error:
        raise UserError(
            f"{file.path} cannot be written as ONNX: {error}. Add --sr-only, or export to .safetensors."
        ) from error
    with atomic_write(out) as partial:
        partial.write_bytes(graph.SerializeToString())
