"""Finds valid calls for each name in the table, by watching PyTorch run its own OpInfo samples."""

import contextlib
import itertools
import warnings
from collections import defaultdict

import torch
from calls import Call, tensors_in
from extra_samples import extra_calls, run_extra_programs
from torch.utils._python_dispatch import TorchDispatchMode

COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
MOST_ELEMENTS = 4096
# A few samples need autograd or a GPU, or do not fit an alias.
UNRUNNABLE = (RuntimeError, AssertionError, TypeError)
# Samples in the other float dtypes are made from the float32 ones.
SAMPLES_OF_EACH_OPINFO = {torch.float32: 150, torch.int64: 6, torch.bool: 3}


def is_plain(tensor):
    return (
        tensor.layout == torch.strided
        and tensor.device.type == "cpu"
        and tensor.dtype.itemsize > (1 if tensor.is_floating_point() else 0)
        and tensor.dtype not in (torch.uint16, torch.uint32, torch.uint64)
        and tensor.numel() <= MOST_ELEMENTS
    )


class Recorder(TorchDispatchMode):
    """Sees composite operators whole, as inference mode leaves them, and then their parts."""

    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        call = Call.of(func, *args, **kwargs)
        signature = call.op, repr(call.map(lambda x: (x.dtype, x.shape)).arguments)
        if signature in self.calls or any(a.is_out for a in func._schema.arguments):
            return func(*args, **kwargs)
        copy = call.map(torch.clone) if all(map(is_plain, call.tensors())) else None
        if torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), COMPOSITE):
            with self:
                result = func._op_dk(COMPOSITE, *args, **kwargs)
        else:
            result = func(*args, **kwargs)
        if copy and all(map(is_plain, tensors_in(result))):
            self.calls[signature] = copy
        return result


def run_opinfos(recorder):
    from torch.testing._internal.common_methods_invocations import op_db

    for info in op_db:
        supported = info.supported_dtypes("cpu")
        counts = {d: n for d, n in SAMPLES_OF_EACH_OPINFO.items() if d in supported}
        if not counts and torch.complex64 in supported:
            counts = {torch.complex64: 6}
        for dtype, count in counts.items():
            samples = info.sample_inputs("cpu", dtype, set_seed=False)
            for sample in itertools.islice(samples, count):
                for op in (info.op, *(alias.op for alias in info.aliases)):
                    with contextlib.suppress(*UNRUNNABLE), torch.inference_mode(), recorder:
                        op(sample.input, *sample.args, **sample.kwargs)


def collect(analyser):
    """The calls for each of the table's names that has any."""
    torch.manual_seed(0)
    recorder = Recorder()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with torch.inference_mode(), recorder:
            run_extra_programs()
        run_opinfos(recorder)
        calls = [*extra_calls(), *recorder.calls.values()]
    found = defaultdict(list)
    for call in calls:
        if name := analyser.name_of(call.op):
            found[name].append(call)
    return dict(found)
