"""Exports trained PyTorch models to ONNX. Runs in the environment that has PyTorch.

usage: export.py NAME FILE.onnx
"""

import sys

import timm
import torch
import torchvision
import transformers


class WhisperDecoder(torch.nn.Module):
    def __init__(self, whisper):
        super().__init__()
        self.whisper = whisper

    def forward(self, tokens, audio):
        decoder = self.whisper.model.decoder
        mask = torch.ones_like(tokens)
        states = decoder(tokens, mask, encoder_hidden_states=audio, use_cache=False)[0]
        return self.whisper.proj_out(states)


class Detector(torch.nn.Module):
    """DETR, followed by a threshold and by non-maximum suppression within each class."""

    def __init__(self, detr):
        super().__init__()
        self.detr = detr

    def forward(self, image):
        found = self.detr(pixel_values=image)
        scores, labels = found.logits[0].softmax(-1)[:, :-1].max(-1)
        boxes = torchvision.ops.box_convert(found.pred_boxes[0], "cxcywh", "xyxy")
        likely = scores > 0.02
        boxes, scores, labels = boxes[likely], scores[likely], labels[likely]
        kept = torchvision.ops.nms(boxes + 2 * labels[:, None], scores, 0.5)
        return boxes[kept], scores[kept], labels[kept]


def whisper():
    return transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")


def resnet50():
    model = timm.create_model("resnet50.a1_in1k", pretrained=True)
    return model, {"image": torch.zeros(1, 3, 224, 224)}, {"image": {0: "batch"}}


def whisper_encoder():
    return whisper().model.encoder, {"features": torch.zeros(1, 80, 3000)}, {}


def whisper_decoder():
    inputs = {"tokens": torch.ones(1, 4, dtype=torch.int64), "audio": torch.zeros(1, 1500, 384)}
    return WhisperDecoder(whisper()), inputs, {"tokens": {1: "length"}}


def detector():
    detr = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    return Detector(detr), {"image": torch.randn(1, 3, 320, 480)}, {}


MODELS = {build.__name__: build for build in (resnet50, whisper_encoder, whisper_decoder, detector)}

if __name__ == "__main__":
    name, path = sys.argv[1:]
    model, inputs, symbolic_axes = MODELS[name]()
    with torch.no_grad():
        torch.onnx.export(
            model.eval(),
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            dynamic_axes=symbolic_axes,
            opset_version=17,
            dynamo=False,
        )
