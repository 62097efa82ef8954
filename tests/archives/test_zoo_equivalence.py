"""Published architectures give the same outputs and gradients through the IR as in PyTorch."""

import shutil

import pytest
from archives import assert_equivalent
from harness import FORMS, save
from zoo import MODELS

# What PyTorch itself cannot save.
TRANSFORMERS = "bert bert_padded gpt2 llama gemma2 mixtral mamba t5 whisper wav2vec2"
UNSAVABLE = {(name, "script") for name in TRANSFORMERS.split()}
UNSAVABLE |= {("whisper", "export"), ("wav2vec2", "export")}
# It calls an operator that transformers defines in Python.
CUSTOM = {("mixtral", "export")}
LEFT_OUT = UNSAVABLE | CUSTOM
ARCHIVES = [(name, form) for name in MODELS for form in FORMS if (name, form) not in LEFT_OUT]


@pytest.mark.parametrize(("name", "form"), ARCHIVES)
def test_same_as_stock_pytorch(name, form, tmp_path):
    model, example = MODELS[name]()
    assert_equivalent(save(model, example, form, tmp_path), example)
    shutil.rmtree(tmp_path)  # pytest would keep gigabytes of weights.
