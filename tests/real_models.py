"""Pretrained ResNet-18 and BERT-base with a loss, for the tests and the benchmarks."""

import timm
import torch
import transformers
from torch import nn


class WithLoss(nn.Module):
    """With `scale`, the loss takes the logarithm of a softmax over logits that much larger."""

    def __init__(self, net, scale=None):
        super().__init__()
        self.net, self.scale = net, scale

    def forward(self, x, label):
        logits = self.net(x)
        logits = getattr(logits, "logits", logits).flatten(0, -2)
        if self.scale is None:
            return nn.functional.cross_entropy(logits, label.flatten())
        log_p = torch.log(torch.softmax(self.scale * logits, dim=1))
        return -log_p.gather(1, label.view(-1, 1)).mean()


def resnet18():
    net = timm.create_model("resnet18.a1_in1k", pretrained=True)
    return net.train(), (torch.randn(2, 3, 224, 224), torch.tensor([1, 7]))


def bert_base():
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    net = transformers.BertForMaskedLM.from_pretrained("google-bert/bert-base-uncased")
    tokens = torch.randint(1000, 30000, (2, 32))
    return net.train(), (tokens, tokens.clone())


MODELS = {"resnet18": resnet18, "bert_base": bert_base}
