"""What is changed in torch and Python for the length of a run."""

import contextlib
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import torch

from torchvet._native import Events, wrap_function_apply
from torchvet._walk import tensors_in


def let_higher_order_operators_through() -> None:
    """They dispatch in Python, which has no kernel for the keys of the tracer and the monitor."""
    for name in ("TESTING_ONLY_GenericWrapper", "TESTING_ONLY_GenericMode"):
        key = torch._C._dispatch_key_parse(name)
        torch._ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS.append(key)
        for operator in torch._ops._higher_order_ops.values():
            operator.fallthrough(key)  # type: ignore[no-untyped-call]


@contextlib.contextmanager
def overriding(owner: object, name: str, value: object) -> Iterator[None]:
    own = vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if own is None:
            delattr(owner, name)
        else:
            setattr(owner, name, own)


@contextlib.contextmanager
def around_functions(
    wrapper: Callable[[Callable[[], Any], type, tuple[Any, ...]], Any],
) -> Iterator[None]:
    """Gives it each autograd function that this thread applies: the call, the class, the inputs."""
    thread = threading.get_ident()

    def apply(original: Any, cls: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        def call() -> Any:
            return outer(original, cls, args, kwargs) if outer else original(*args, **kwargs)

        is_ours = threading.get_ident() == thread
        return wrapper(call, cls, (*args, *kwargs.values())) if is_ours else call()

    outer = wrap_function_apply(apply)
    try:
        yield
    finally:
        wrap_function_apply(outer)


@contextlib.contextmanager
def postponing_interrupts(*functions: Callable[..., object]) -> Iterator[None]:
    """A Ctrl-C that comes while one of the functions runs takes effect when this block ends."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    codes = {function.__code__ for function in functions}
    postponed = []

    def on_interrupt(number: int, frame: FrameType | None) -> None:
        if frame and any(one.f_code in codes for one, _ in traceback.walk_stack(frame)):
            postponed.append(number)
        else:
            handler(number, frame)

    signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if postponed:
            handler(signal.SIGINT, None)


@contextlib.contextmanager
def running_eagerly() -> Iterator[None]:
    """Has every operator go through the dispatcher, with gradients, whatever the caller's mode."""
    thread = threading.get_ident()
    cond: Any = type(torch.ops.higher_order.cond)
    call_cond = cond.__call__

    def branch(op: Any, predicate: Any, if_true: Any, if_false: Any, operands: Any) -> Any:
        """Without the compiler, `torch.cond` gives no gradient to what its branches close over."""
        if threading.get_ident() != thread:
            return call_cond(op, predicate, if_true, if_false, operands)
        return (if_true if predicate else if_false)(*operands)

    torch_compile = torch.compile

    def compile_for_later(*args: Any, **kwargs: Any) -> Any:
        stack.enter_context(torch.compiler.set_stance("force_eager"))
        return torch_compile(*args, **kwargs)

    with contextlib.ExitStack() as stack:
        stack.enter_context(overriding(cond, "__call__", branch))
        # Nothing can have been compiled if the compiler is not loaded, and loading it is slow.
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        else:
            stack.enter_context(overriding(torch, "compile", compile_for_later))
        stack.enter_context(torch.jit.optimized_execution(False))  # type: ignore[attr-defined]
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        yield


@contextlib.contextmanager
def reporting_to(events: Events) -> Iterator[None]:
    """Reports what a run does that the dispatcher does not see."""
    thread = threading.get_ident()

    def apply(call: Callable[[], Any], cls: type, args: tuple[Any, ...]) -> Any:
        events.function_begins()
        result = None
        try:
            result = call()
            return result
        finally:
            inputs = [x for x in args if isinstance(x, torch.Tensor)]
            outputs = list(tensors_in(result).values())
            events.function_ends(inputs, outputs, "checkpoint" in cls.__name__.lower())

    def leaving_through(name: str) -> Callable[..., Any]:
        original = getattr(torch._C.TensorBase, name)

        def method(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() == thread:
                events.escapes(tensor)
            return original(tensor, *args, **kwargs)

        return method

    data: Any = vars(torch._C.TensorBase)["data"]

    def read_data(tensor: torch.Tensor) -> Any:
        """`.data` calls no operator, so one is called on it, which gives the cut this line."""
        result = data.__get__(tensor)
        if threading.get_ident() == thread and type(result) is torch.Tensor:
            result.detach()
        return result

    with (
        around_functions(apply),
        overriding(torch.Tensor, "data", property(read_data, data.__set__)),
        overriding(torch.Tensor, "numpy", leaving_through("numpy")),
        overriding(torch.Tensor, "tolist", leaving_through("tolist")),
    ):
        yield
