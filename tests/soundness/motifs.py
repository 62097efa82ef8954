"""The pieces of random programs: risky operators, and the guards that the analysis reasons about.

Each takes and gives a float value that broadcasts to ROWS x COLUMNS. Their choices are random, so
many guards are slightly wrong: the wrong side, another dimension, an epsilon that rounds away.
"""

import math

import torch

ROWS, COLUMNS = 3, 4
RISKY = ("log", "sqrt", "rsqrt", "reciprocal", "exp", "log1p", "acos", "atanh", "log2", "expm1")
SMOOTH = ("abs", "neg", "relu", "sigmoid", "tanh", "square", "sin", "cos", "softplus", "silu")
SMOOTH += ("gelu", "floor", "sign", "erf", "relu6", "hardtanh", "elu", "log_sigmoid")
BINARY = ("add.Tensor", "sub.Tensor", "mul.Tensor", "div.Tensor", "xlogy.Tensor", "maximum")
BINARY += ("minimum", "fmax", "atan2", "hypot", "logaddexp", "pow.Tensor_Tensor")
COMPARISONS = ("gt", "ge", "lt", "le", "eq", "ne")
MARGINS = (0.0, 1e-30, 1e-12, 1e-8, 1e-6, 1e-4, 1e-2, 1.0)
NUMBERS = (0.0, 0.0, 0.0, 1.0, 1.0, -1.0, 0.5, 0.1, 2.0, 1e-3, 1e-6, 10.0)


class Motifs:
    def __init__(self, program, rng, values, mask):
        self.op, self.rng, self.values, self.mask = program, rng, values, mask

    def pick(self, *choices):
        return self.rng.choice(choices)

    def other(self, x):
        """Some value of the same dtype."""
        y = self.pick(*self.values)
        return y if y.example.dtype == x.example.dtype else self.op("to.dtype", y, x.example.dtype)

    def full(self, x):
        return self.op("clone", self.op("expand", x, [ROWS, COLUMNS]))

    def filled(self, x, number):
        return self.op("full_like", x, number)

    def dims(self):
        return self.pick([1], [1], [-1], [0], [0, 1])

    def condition(self, x):
        op, test = self.op, self.pick(*COMPARISONS)
        match self.rng.randrange(10):
            case 0:
                return self.mask
            case 1:
                return op(f"{test}.Tensor", x, self.other(x))
            case 2:
                return op(f"{test}.Scalar", op(self.pick("abs", "square", "neg"), x), self.number())
            case 3:
                both = self.pick("logical_and", "logical_or", "bitwise_and.Tensor")
                return op(both, self.condition(x), self.condition(self.pick(x, self.other(x))))
            case 4:
                return op(self.pick("logical_not", "bitwise_not"), self.condition(x))
            case 5:
                test = self.full(self.condition(x))
                return op(self.pick("any.dim", "all.dim"), test, self.pick(0, 1), True)
            case 6:
                size = op(self.pick("abs", "square"), x)
                other = op("square", self.other(x))
                total = self.pick(size, self.raised(size), op("add.Tensor", size, other))
                if self.rng.random() < 0.2:
                    return op(self.pick("isinf", "isfinite"), total)
                return op(f"{test}.Scalar", total, self.pick(*MARGINS))
        return op(f"{test}.Scalar", x, self.number())

    def number(self):
        return self.pick(*NUMBERS)

    def raised(self, x):
        return self.op(self.pick("add.Scalar", "clamp_min", "clamp"), x, self.pick(*MARGINS))

    def smooth(self, x):
        return self.op(self.pick(*SMOOTH), x)

    def risky(self, x):
        if self.rng.random() < 0.2:
            return self.op("pow.Tensor_Scalar", x, self.pick(-1, 0.5, 1.5, 2, 3))
        return self.op(self.pick(*RISKY), x)

    def guarded(self, x):
        return self.risky(self.raised(self.pick(x, self.smooth(x))))

    def binary(self, x):
        y = self.pick(x, self.other(x), self.other(x), self.smooth(x))
        return self.op(self.pick(*BINARY), x, y)

    def scaled(self, x):
        return self.op(self.pick("add.Scalar", "mul.Scalar", "rsub.Scalar"), x, self.number())

    def reduced(self, x):
        how = self.pick("sum.dim_IntList", "mean.dim", "amax", "amin", "logsumexp")
        return self.op(how, self.full(x), self.dims(), True)

    def selected(self, x, condition=None):
        op, condition = self.op, condition or self.condition(x)
        other = self.pick(self.filled(x, self.number()), self.other(x))
        match self.rng.randrange(4):
            case 0:
                return op("where.self", condition, x, other)
            case 1:
                return op("where.self", condition, other, x)
            case 2:
                return op("masked_fill.Scalar", self.full(x), condition, self.number())
        return op("mul.Tensor", x, self.pick(condition, op("to.dtype", condition, x.example.dtype)))

    def guarded_by_condition(self, x):
        condition = self.condition(x)
        inner = self.pick(x, self.selected(x, condition), self.selected(x, condition))
        return self.selected(self.risky(inner), condition)

    def cleaned(self, x):
        y = self.risky(x)
        match self.rng.randrange(3):
            case 0:
                return self.selected(y, self.op(self.pick("isfinite", "isnan", "isinf"), y))
            case 1:
                return self.op("nan_to_num", y, 0.0, 1.0, -1.0)
        return self.op(self.pick("clamp", "hardtanh"), y, -5.0, 5.0)

    def shifted_exponentials(self, x):
        op, x, dims = self.op, self.full(x), self.dims()
        top = op(self.pick("amax", "amax", "amin", "logsumexp"), x, dims, True)
        powers = op("exp", op("sub.Tensor", x, self.pick(top, op("detach", top))))
        total = op("sum.dim_IntList", powers, self.pick(dims, dims, self.dims()), True)
        return op("log", total) if self.rng.random() < 0.5 else op("div.Tensor", powers, total)

    def pair_of_exponentials(self, x):
        op, y = self.op, self.other(x)
        top = op(self.pick("maximum", "maximum", "minimum"), x, y)
        return op("log", op("add.Tensor", *(op("exp", op("sub.Tensor", v, top)) for v in (x, y))))

    def normalised(self, x):
        op, x, dims = self.op, self.full(x), self.dims()
        squares = self.pick(op("square", x), op("mul.Tensor", x, x), op("abs", x), x)
        size = op(self.pick("sum.dim_IntList", "mean.dim", "amax"), squares, dims, True)
        match self.rng.randrange(4):
            case 0:
                return op("mul.Tensor", x, op("rsqrt", self.raised(size)))
            case 1:
                return op("div.Tensor", x, op("sqrt", self.raised(size)))
            case 2:
                size = op("linalg_vector_norm", x, self.pick(1, 2, math.inf), dims, True)
        return op("div.Tensor", x, self.raised(size))

    def rescaled(self, x):
        op, x, dims = self.op, self.full(x), self.dims()
        low, high = op("amin", x, dims, True), op("amax", x, self.pick(dims, self.dims()), True)
        width = self.raised(op("sub.Tensor", high, low))
        return op("div.Tensor", op("sub.Tensor", x, low), width)

    def masked_softmax(self, x):
        op, x = self.op, self.full(x)
        causal = op(
            self.pick("triu", "tril"), self.full(self.filled(self.mask, True)), self.pick(-1, 0, 1)
        )
        hidden = self.pick(causal, op("logical_not", causal), self.condition(x))
        scores = op("masked_fill.Scalar", x, hidden, self.pick(-math.inf, -math.inf, -1e4))
        if self.rng.random() < 0.3:
            scores = op("cat", [op("slice.Tensor", v, 1, 0, 2) for v in (scores, x)], 1)
        y = op(
            self.pick("softmax.int", "softmax.int", "log_softmax.int"), scores, self.pick(0, 1, -1)
        )
        if self.rng.random() < 0.3:
            return op("matmul", y, op("matmul", op("t", x), x))
        return y

    def softmax_by_segment(self, x):
        op, x = self.op, self.full(x)
        index = op("argmax", self.full(self.other(x)), 1)
        zeros = op("zeros", [COLUMNS, COLUMNS], dtype=x.example.dtype)
        how, keeps = self.pick("amax", "amax", "amin"), self.rng.random() < 0.3
        tops = op("index_reduce", zeros, 0, index, op("detach", x), how, include_self=keeps)
        powers = op("exp", op("sub.Tensor", x, op("index_select", tops, 0, index)))
        totals = op("index_add", zeros, 0, index, powers)
        return op("div.Tensor", powers, op("index_select", totals, 0, index))

    def factorised(self, x):
        """A Gram matrix or a Gaussian kernel, with some jitter on its diagonal."""
        op, x = self.op, self.full(self.op("to.dtype", x, torch.float32))
        if self.rng.random() < 0.5:
            matrix = op("matmul", x, op("t", self.pick(x, x, x, self.smooth(x))))
        else:
            gaps = op("sub.Tensor", op("unsqueeze", x, 1), op("unsqueeze", x, 0))
            matrix = op("exp", op("neg", op("sum.dim_IntList", op("square", gaps), [-1])))
        jitter = op("mul.Scalar", op("eye", ROWS, dtype=torch.float32), self.pick(*MARGINS))
        matrix = op("add.Tensor", matrix, jitter)
        match self.rng.randrange(3):
            case 0:
                return op("linalg_solve", matrix, x)
            case 1:
                return op("logdet", matrix)
        return op("unsqueeze", op("log", op("diagonal", op("linalg_cholesky", matrix))), 1)

    def layer(self, x):
        op, x = self.op, self.full(x)
        match self.rng.randrange(4):
            case 0:
                return op("layer_norm", x, [COLUMNS], eps=self.pick(1e-5, 1e-12))
            case 1:
                return op("linear", x, op("matmul", op("t", x), self.full(self.other(x))))
            case 2:
                return op("cumsum", x, self.pick(0, 1))
        return op(self.pick("std.dim", "var.dim"), x, self.dims(), True, True)

    def joined_and_cut(self, x):
        op, dim = self.op, self.pick(0, 1)
        parts = [self.full(v) for v in (x, self.other(x), self.smooth(x))]
        size = (ROWS, COLUMNS)[dim]
        whole = op("cat", self.rng.sample(parts, 3), dim)
        whole = self.pick(whole, self.smooth(whole))
        start = self.pick(0, size, 2 * size, 1, size - 1, -2 * size)
        return op("slice.Tensor", whole, dim, start, start + size)

    def written_through_view(self, x):
        op, base, dim = self.op, self.full(x), self.pick(0, 1)

        def view():
            start = self.rng.randrange(3)
            return op("slice.Tensor", base, dim, start, start + self.pick(1, 2))

        earlier = op("slice.Tensor", base, dim, 1, 2)
        for _ in range(self.pick(1, 2)):
            target = self.pick(view(), view(), base, op("t", base), op("select.int", base, dim, 1))
            if self.rng.random() < 0.3:
                op(self.pick("zero_", "abs_", "neg_"), target)
            else:
                write = self.pick("fill_.Scalar", "add_.Scalar", "mul_.Scalar", "clamp_min_")
                op(write, target, self.number())
        return op("clone", self.pick(base, earlier, op("slice.Tensor", base, dim, 0, 1)))

    def converted(self, x):
        return self.op("to.dtype", x, self.pick(torch.float16, torch.bfloat16, torch.float32))

    def any(self, x):
        return self.pick(
            *(self.smooth, self.risky, self.risky, self.guarded, self.binary, self.binary),
            *(self.scaled, self.reduced, self.selected, self.cleaned, self.converted),
            *(self.guarded_by_condition,) * 4,
            *(self.shifted_exponentials, self.pair_of_exponentials, self.normalised, self.rescaled),
            *(self.softmax_by_segment, self.factorised, self.layer),
            *(self.masked_softmax, self.joined_and_cut, self.written_through_view),
        )(x)
