"""A straight-line program of ATen calls, which prints as textual IR and runs in PyTorch."""

import operator
from dataclasses import dataclass, field

import torch
from analyser import literal_text, type_text
from calls import Call


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    example: torch.Tensor  # For its shape and dtype.


@dataclass
class Source:
    value: Value
    low: float
    high: float
    trains: bool


def map_values(function, operand):
    if isinstance(operand, list):
        return [map_values(function, one) for one in operand]
    return function(operand) if isinstance(operand, Value) else operand


def invoke(call, tensor_of):
    """Unlike `Call.run`, this lets the operator alias and change its arguments."""
    arguments = {name: map_values(tensor_of, given) for name, given in call.arguments.items()}
    formals = call.overload._schema.arguments
    named = {formal.name: arguments.pop(formal.name) for formal in formals if formal.kwarg_only}
    return call.overload(*arguments.values(), **named)


def argument_text(formal, given):
    def text(operand):
        if isinstance(operand, list):
            return f"[{', '.join(map(text, operand))}]"
        return operand.name if isinstance(operand, Value) else literal_text(operand)

    access = "" if not formal.alias_info else "write " if formal.alias_info.is_write else "view "
    return f"{formal.name}={access}{text(given)}"


@dataclass
class Program:
    sources: list = field(default_factory=list)
    steps: list = field(default_factory=list)  # Each a result and its call.
    outputs: list = field(default_factory=list)

    def source(self, shape, dtype, low, high, trains):
        value = Value(f"%x{len(self.sources)}", (torch.rand(shape) / 2 + 0.25).to(dtype))
        self.sources.append(Source(value, low, high, trains))
        return value

    def __call__(self, op, *args, **kwargs):
        """Appends a call of an overload such as "sum.dim_IntList"."""
        overload = operator.attrgetter(op if "." in op else f"{op}.default")(torch.ops.aten)
        call = Call.of(overload, *args, **kwargs)
        result = Value(f"%{len(self.steps)}", invoke(call, lambda value: value.example))
        self.steps.append((result, call))
        return result

    def text(self):
        lines = ['graph "random" {']
        for source in self.sources:
            kind, mark = ("parameter", " requires_grad") if source.trains else ("input", "")
            stated = f"{type_text(source.value.example)} in [{source.low}, {source.high}]"
            lines.append(f'{source.value.name} = {kind} "x": {stated}{mark}')
        for result, call in self.steps:
            formals = call.overload._schema.arguments
            arguments = ", ".join(map(argument_text, formals, call.arguments.values()))
            op = call.op.removesuffix(".default")
            lines.append(f"{result.name} = {op}({arguments}): {type_text(result.example)}")
        return "\n".join([*lines, f"return ({', '.join(v.name for v in self.outputs)}) }}"])

    def run(self, data, follow=None):
        """Each step's result as it was made, the outputs, and the parameters' gradients.

        Given the steps of an earlier run to `follow`, backward is done in float64 on their values.
        """
        tensors, leaves, made = {}, [], []
        for source, x in zip(self.sources, data, strict=True):
            x = x.double() if follow and x.is_floating_point() else x.clone()
            tensors[source.value] = x.requires_grad_(source.trains)
            leaves += [x] if source.trains else []
        for i, (result, call) in enumerate(self.steps):
            if follow and call.arguments.get("dtype"):
                call = call.with_arguments(dtype=torch.float64)
            if follow and "copy" in call.arguments:
                call = call.with_arguments(copy=True)
            y = tensors[result] = invoke(call, tensors.get)
            if follow and 0 not in y.stride():  # An expanded view follows its base.
                y.data.copy_(follow[i])
            made.append(y.detach().clone())
        outputs = [tensors[value] for value in self.outputs]
        ends = [y for y in outputs if y.requires_grad]
        weights = [torch.linspace(0.5, 1.5, y.numel()).view(y.shape).to(y.dtype) for y in ends]
        gradients = torch.autograd.grad(ends, leaves, weights, allow_unused=True) if ends else []
        return made, outputs, [g for g in gradients if g is not None]
