"""A torch model as a prediction backend, and its export to ONNX."""
