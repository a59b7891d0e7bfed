"""Any policy exported to ONNX: the way in for frameworks without a format of their own."""

from rollscope.formats.onnx_policy.format import OnnxFormat

FORMAT = OnnxFormat()
