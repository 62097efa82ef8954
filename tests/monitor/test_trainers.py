"""The manual's recipes for Lightning's and Hugging Face's trainers, as they are printed."""

import pytest
import torch
import torchvet
from lines import line_of
from manual import blocks
from torch import nn


def recipe(marker):
    names = {}
    (block,) = [block for block in blocks("training.md", "python") if marker in block]
    exec(block, names)
    return names["Watch"]()


def rows(with_fault):
    data = torch.ones(12, 4)
    data[9] = 0 if with_fault else 1
    return data


def length_of(x):
    return x.square().sum(1).sqrt().mean()


def fit_lightning(with_fault, folder):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(4, 4, bias=False)

        def training_step(self, x):
            return length_of(self.body(x))

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    model, callback = Model(), recipe("lightning.Callback")
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=1,
        accumulate_grad_batches=2,
        gradient_clip_val=1,
        logger=False,
        default_root_dir=folder,
        callbacks=[callback],
    )
    loader = torch.utils.data.DataLoader(rows(with_fault), batch_size=2)
    return model, callback, lambda: trainer.fit(model, loader)


def fit_transformers(with_fault, folder):
    import transformers

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(4, 4, bias=False)

        def forward(self, x):
            return {"loss": length_of(self.body(x))}

    model, callback = Model(), recipe("TrainerCallback")
    arguments = transformers.TrainingArguments(
        folder,
        use_cpu=True,
        num_train_epochs=1,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        report_to="none",
    )
    data = [{"x": row} for row in rows(with_fault)]
    trainer = transformers.Trainer(model, arguments, train_dataset=data, callbacks=[callback])
    return model, callback, trainer.train


@pytest.mark.parametrize("prepare", [fit_lightning, fit_transformers])
def test_recipe(prepare, tmp_path):
    model, callback, fit = prepare(False, tmp_path)
    fit()
    assert callback.watch.steps == 3 and not callback.watch.findings

    model, callback, fit = prepare(True, tmp_path)
    with pytest.raises(torchvet.NumericError) as caught:
        fit()
    callback.watch.close()
    assert line_of(caught) == "return x.square().sum(1).sqrt().mean()"
    assert model.body.weight.isfinite().all()
