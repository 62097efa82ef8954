"""One call of an operator, as PyTorch runs it and as the frontends would write it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from analyser import literal_text, type_text


def map_tensors(function, value):
    if isinstance(value, list | tuple):
        return [map_tensors(function, one) for one in value]
    return function(value) if isinstance(value, torch.Tensor) else value


def tensors_in(value):
    found = []
    map_tensors(found.append, value)
    return found


@dataclass(frozen=True)
class Call:
    op: str  # Such as "aten.add.Tensor".
    arguments: dict  # All that the schema has, in its order.
    meaning: Callable | None = None  # For the IR's own operators, which PyTorch cannot run.

    @classmethod
    def of(cls, overload, *args, **kwargs):
        arguments = {}
        for i, formal in enumerate(overload._schema.arguments):
            given = args[i] if i < len(args) else kwargs.get(formal.name, formal.default_value)
            arguments[formal.name] = map_tensors(lambda tensor: tensor, given)
        return cls(str(overload), arguments)

    @property
    def overload(self):
        space, name, overload = self.op.split(".")
        return getattr(getattr(getattr(torch.ops, space), name), overload)

    def tensors(self):
        return tensors_in(list(self.arguments.values()))

    def map(self, function):
        """Replaces each tensor. One that is given twice stays one."""
        done = {}

        def once(tensor):
            if id(tensor) not in done:
                done[id(tensor)] = function(tensor)
            return done[id(tensor)]

        arguments = {name: map_tensors(once, value) for name, value in self.arguments.items()}
        return replace(self, arguments=arguments)

    def with_arguments(self, /, **changed):
        return replace(self, arguments={**self.arguments, **changed})

    def run(self):
        """The results, with lists of tensors spread out. The arguments are left as they are."""
        arguments = self.map(torch.clone).arguments
        if self.meaning:
            return [self.meaning(*arguments.values())]
        schema = self.overload._schema
        named = {a.name: arguments.pop(a.name) for a in schema.arguments if a.kwarg_only}
        returned = self.overload(*arguments.values(), **named)
        results = []
        for formal, result in zip(
            schema.returns, [returned] if len(schema.returns) < 2 else returned, strict=False
        ):
            results += result if str(formal.type) == "List[Tensor]" else [result]
        return results

    def text(self, results, range_of, type_of=type_text):
        """A graph of this call alone. `range_of` says what the analysis knows of a tensor."""
        names, lines = {}, []

        def operand(value):
            if isinstance(value, dict):
                value = [part for item in value.items() for part in item]
            if isinstance(value, list):
                return f"[{', '.join(map(operand, value))}]"
            if not isinstance(value, torch.Tensor):
                return literal_text(value)
            if id(value) not in names:
                name = names[id(value)] = f"%{len(names)}"
                lines.append(f'{name} = input "x": {type_of(value)} in {range_of(value)}')
            return names[id(value)]

        arguments = ", ".join(f"{name}={operand(value)}" for name, value in self.arguments.items())
        node = f"{self.op.removesuffix('.default')}({arguments})"
        if results:
            defined = ", ".join(f"%r{i}" for i in range(len(results)))
            node = f"{defined} = {node}: {', '.join(map(type_of, results))}"
        return "\n".join(['graph "call" {', *lines, node, "return () }"])
