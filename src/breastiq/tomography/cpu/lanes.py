"""Steps on many floats at once, as generic LLVM vectors that compile for any processor.

Nothing here checks bounds: each caller guarantees a whole vector at every offset that it passes.
Numba's cache notices edits only in a kernel's own file, so clear it after editing this one.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from breastiq.base.jit import kernel

LANES = 8
RUN = 16  # The floats in a line of the cache.
WIDE = 16 if binding.get_host_cpu_features().get("avx512f") else LANES  # What one instruction can permute.
ROWS, STRIP = (8, 16) if WIDE == 16 else (4, 24)  # A block of a matrix product that fills the registers.
PHASE_BITS = 29  # The three bits above these, in 32, pick the lane.
WIDE_PHASE_BITS = 33 - WIDE.bit_length()
WALK_BITS = 40

_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_INT, LANES)
_FUSE = ("contract",)


@kernel
def aligned_zeros(count: int) -> NDArray[Any]:
    """At least so many floats, which start a line of the cache."""
    zeros = np.zeros(count + RUN, np.float32)
    return zeros[-(np.int64(zeros.ctypes.data) >> 2) & (RUN - 1) :]


class _Lanes:
    def __init__(self, call: tuple[Any, ...], count: int = LANES) -> None:
        context, builder, signature, arguments = call
        self.builder, self.count = builder, count
        self.floats, self.ints = ir.VectorType(ir.FloatType(), count), ir.VectorType(_INT, count)
        self.arguments = []
        for kind, value in zip(signature.args, arguments, strict=True):
            if isinstance(kind, types.Array):
                value = context.make_array(kind)(context, builder, value).data
            elif isinstance(kind, types.UniTuple):
                value = cgutils.unpack_tuple(builder, value)
            self.arguments.append(value)

    def address(self, data: Any, offset: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(data, [offset]), self.floats.as_pointer())

    def load(self, data: Any, offset: Any) -> Any:
        return self.builder.load(self.address(data, offset), align=4)

    def store(self, vector: Any, data: Any, offset: Any) -> None:
        self.builder.store(vector, self.address(data, offset), align=4)

    def splat(self, scalar: Any) -> Any:
        empty = ir.Constant(ir.VectorType(scalar.type, self.count), None)
        first = self.builder.insert_element(empty, scalar, _INT(0))
        return self.builder.shuffle_vector(first, first, self.ints(None))

    def multiply_add(self, vector: Any, factor: Any, addend: Any) -> Any:
        return self.builder.fadd(self.builder.fmul(vector, factor, flags=_FUSE), addend, flags=_FUSE)

    def permute(self, vector: Any, indices: Any) -> Any:
        picked = self.floats(None)
        for lane in map(_INT, range(self.count)):
            value = self.builder.extract_element(vector, self.builder.extract_element(indices, lane))
            picked = self.builder.insert_element(picked, value, lane)
        return picked


def _accumulator(width: int) -> Any:
    @intrinsic
    def accumulate(
        _: Any, sums: Any, rows: Any, values: Any, layer: Any, cells: Any, times: Any, span: Any
    ) -> Any:
        """Running integrals over the `span` of `cells`, from `layer` on. `values` are floats or bits.

        `rows` is the offset in `sums` of the integrals so far, that of the first row to write, which gets
        those, and the step between rows.
        """

        def generate(*call: Any) -> None:
            lanes = _Lanes(call, width)
            build = lanes.builder
            sums, (so_far, first, pitch), data, layer, cells, times, (start, stop) = lanes.arguments
            running = cgutils.alloca_once_value(build, lanes.load(sums, build.add(so_far, layer)))
            to = cgutils.alloca_once_value(build, build.add(first, layer))
            lanes.store(build.load(running), sums, build.load(to))
            with cgutils.for_range(build, stop, start) as loop:
                now, then = (
                    build.load(build.gep(times, [build.add(loop.index, layer.type(n))])) for n in (0, 1)
                )
                duration = lanes.splat(build.fptrunc(build.fsub(then, now), ir.FloatType()))
                at, before = build.add(layer, build.load(build.gep(cells, [loop.index]))), build.load(running)
                if values.dtype == types.uint8:
                    first_byte = build.gep(data, [build.lshr(at, at.type(3))])
                    bits = build.load(build.bitcast(first_byte, ir.IntType(width).as_pointer()), align=1)
                    filled = build.bitcast(bits, ir.VectorType(ir.IntType(1), width))
                    build.store(build.select(filled, build.fadd(before, duration), before), running)
                else:
                    build.store(lanes.multiply_add(lanes.load(data, at), duration, before), running)
                build.store(build.add(build.load(to), pitch), to)
                lanes.store(build.load(running), sums, build.load(to))

        pair, triple = types.UniTuple(types.int64, 2), types.UniTuple(types.int64, 3)
        return types.void(sums, triple, values, types.intp, cells, times, pair), generate

    return accumulate


accumulate_1, accumulate_2, accumulate_4 = (_accumulator(runs * RUN) for runs in (1, 2, 4))


@intrinsic
def spread_rates(_: Any, values: Any, to: Any, rates: Any, at: Any, steps: Any, row: Any, factor: Any) -> Any:
    """Eight `rates` from `at` gain `steps[row + at] - steps[row + at + 1]`, whose first is then cleared, and
    `values[to:to + 8]` gain `factor` times the new rates."""

    def generate(*call: Any) -> None:
        lanes = _Lanes(call)
        build = lanes.builder
        values, to, rates, at, steps, row, factor = lanes.arguments
        here = build.add(row, at)
        step = build.fsub(lanes.load(steps, here), lanes.load(steps, build.add(here, at.type(1))))
        rate = build.fadd(lanes.load(rates, at), step)
        lanes.store(_FLOATS(0.0), steps, here)
        lanes.store(rate, rates, at)
        lanes.store(lanes.multiply_add(rate, lanes.splat(factor), lanes.load(values, to)), values, to)

    offset = types.intp
    return types.void(values, offset, rates, offset, steps, offset, types.float32), generate


@intrinsic
def add_resampled(_: Any, sums: Any, span: Any, values: Any, lines: Any, weights: Any, walk: Any) -> Any:
    """Blend two lines of `values`, and add the blend's linear interpolation to `sums`, WIDE at a time.

    `span` is the offset in `sums` and the number of vectors; `lines` and `weights` are the two lines' offsets
    and weights; `walk` is the first position, the step between lanes and that between vectors, in fixed
    point. One load and a permutation replace a gather. Lanes that reach the load's end hold nothing useful.
    """

    def generate(*call: Any) -> None:
        lanes = _Lanes(call, WIDE)
        build, floats, ints = lanes.builder, lanes.floats, lanes.ints
        sums, (to, count), values, lines, weights, (start, step, stride) = lanes.arguments
        one, mask = 2**WIDE_PHASE_BITS, ints(2**WIDE_PHASE_BITS - 1)
        # The weights carry the fraction's scale, which saves a multiplication in the loop.
        near, far = (lanes.splat(build.fmul(weight, ir.FloatType()(1 / one))) for weight in weights)
        first, spacing, advance = (lanes.splat(build.trunc(value, _INT)) for value in (start, step, stride))
        spread = build.mul(spacing, ints(list(range(WIDE))))
        phases = cgutils.alloca_once_value(build, first)

        def pick(index: Any) -> tuple[Any, ...]:
            at = build.ashr(build.add(start, build.mul(index, stride)), start.type(WIDE_PHASE_BITS))
            one_line, other = (lanes.load(values, build.add(at, line)) for line in lines)
            blend = lanes.multiply_add(one_line, near, build.fmul(other, far))
            phase = build.load(phases)
            build.store(build.add(phase, advance), phases)
            position = build.add(build.and_(phase, mask), spread)
            below = lanes.permute(blend, build.lshr(position, ints(WIDE_PHASE_BITS)))
            above = lanes.permute(blend, build.lshr(build.add(position, ints(one)), ints(WIDE_PHASE_BITS)))
            return below, above, build.sitofp(build.and_(position, mask), floats)

        def add(index: Any, below: Any, above: Any, fraction: Any) -> None:
            here = build.add(to, build.mul(index, to.type(WIDE)))
            total = lanes.multiply_add(below, floats(float(one)), lanes.load(sums, here))
            lanes.store(lanes.multiply_add(build.fsub(above, below), fraction, total), sums, here)

        # A permutation is slow to arrive, so each vector is picked a turn before it is added.
        with build.if_then(build.icmp_signed(">", count, to.type(0))):
            picked = [cgutils.alloca_once_value(build, part) for part in pick(to.type(0))]
            last = build.sub(count, to.type(1))
            with cgutils.for_range(build, last) as loop:
                ready = [build.load(part) for part in picked]
                for part, slot in zip(pick(build.add(loop.index, to.type(1))), picked, strict=True):
                    build.store(part, slot)
                add(loop.index, *ready)
            add(last, *map(build.load, picked))

    pair, triple = types.UniTuple(types.int64, 2), types.UniTuple(types.int64, 3)
    return types.void(sums, pair, values, pair, types.UniTuple(types.float32, 2), triple), generate


@intrinsic
def add_passage(_: Any, sums: Any, paces: Any, span: Any, line: Any, walk: Any, duration: Any) -> Any:
    """Add to `sums` the integrals over `duration` of rays that each cross at most one face of `line`.

    `span` is the first ray and the number of vectors. `walk` is the lowest position that the first ray
    reaches, and the step to the next ray's, at most one voxel, with WALK_BITS of fraction. `paces` are the
    times that the rays take for one unit of PHASE_BITS.
    """

    def generate(*call: Any) -> None:
        lanes = _Lanes(call)
        build = lanes.builder
        sums, paces, (to, count), line, (start, step), duration = lanes.arguments
        whole, mask, duration = to.type, _INTS(2**PHASE_BITS - 1), lanes.splat(duration)

        def phase(position: Any) -> Any:
            return lanes.splat(build.trunc(build.lshr(position, whole(WALK_BITS - PHASE_BITS)), _INT))

        spread = build.mul(phase(step), _INTS(list(range(LANES))))
        with cgutils.for_range(build, count) as loop:
            done = build.mul(loop.index, whole(LANES))
            first, here = build.add(start, build.mul(done, step)), build.add(to, done)
            at, position = (
                build.ashr(first, whole(WALK_BITS)),
                build.add(build.and_(phase(first), mask), spread),
            )
            index = build.lshr(position, _INTS(PHASE_BITS))
            below, above = (lanes.permute(lanes.load(line, build.add(at, whole(n))), index) for n in (0, 1))
            to_face = build.sitofp(build.and_(build.not_(position), mask), _FLOATS)
            under = build.fmul(to_face, lanes.load(paces, here))
            under = build.select(build.fcmp_ordered("<", under, duration), under, duration)
            total = lanes.multiply_add(above, duration, lanes.load(sums, here))
            lanes.store(lanes.multiply_add(build.fsub(below, above), under, total), sums, here)

    pair = types.UniTuple(types.int64, 2)
    return types.void(sums, paces, pair, line, pair, types.float32), generate


@intrinsic
def add_blended(_: Any, sums: Any, to: Any, values: Any, lines: Any, weights: Any, split: Any) -> Any:
    """Add a blend of two `lines` of `values` to `sums[to:to + 8]`. `weights` are those of the lines, and the
    share that the lanes from `split` on get of it. The other lanes get the rest."""

    def generate(*call: Any) -> None:
        lanes = _Lanes(call)
        build = lanes.builder
        sums, to, values, lines, weights, split = lanes.arguments
        (one, other), (near, far, share) = (lanes.load(values, at) for at in lines), map(lanes.splat, weights)
        upper = build.icmp_signed(">=", _INTS(list(range(LANES))), lanes.splat(split))
        slope, rest = (build.select(upper, _FLOATS(a), _FLOATS(b)) for a, b in ((1.0, -1.0), (0.0, 1.0)))
        blend = lanes.multiply_add(one, near, build.fmul(other, far))
        lanes.store(
            lanes.multiply_add(blend, lanes.multiply_add(share, slope, rest), lanes.load(sums, to)), sums, to
        )

    pair, triple = types.UniTuple(types.int64, 2), types.UniTuple(types.float32, 3)
    return types.void(sums, types.intp, values, pair, triple, types.int32), generate


@intrinsic
def set_products(_: Any, out: Any, to: Any, pitch: Any, rows: Any, length: Any, columns: Any, at: Any) -> Any:
    """Set ROWS rows of `out`, `pitch` apart, to as many `rows` of `length` times a STRIP of `columns`."""

    def generate(*call: Any) -> None:
        lanes = _Lanes(call, WIDE)
        build = lanes.builder
        out, to, pitch, rows, length, columns, at = lanes.arguments
        whole, lefts = at.type, range(0, STRIP, WIDE)
        starts = [build.gep(rows, [build.mul(length, whole(row))]) for row in range(ROWS)]
        totals = [[cgutils.alloca_once_value(build, lanes.floats(None)) for _ in lefts] for _ in starts]
        with cgutils.for_range(build, length) as loop:
            first = build.add(at, build.mul(loop.index, whole(STRIP)))
            lines = [lanes.load(columns, build.add(first, whole(left))) for left in lefts]
            for start, own in zip(starts, totals, strict=True):
                factor = lanes.splat(build.load(build.gep(start, [loop.index])))
                for line, total in zip(lines, own, strict=True):
                    build.store(lanes.multiply_add(line, factor, build.load(total)), total)
        for row, own in enumerate(totals):
            first = build.add(to, build.mul(pitch, whole(row)))
            for left, total in zip(lefts, own, strict=True):
                lanes.store(build.load(total), out, build.add(first, whole(left)))

    offset = types.intp
    return types.void(out, offset, offset, rows, offset, columns, offset), generate


@intrinsic
def set_segments(_: Any, segments: Any, count: Any, values: Any, lines: Any, weights: Any) -> Any:
    """Blend two `lines` of vectors, and keep the middle and the rise of `count` segments between them."""

    def generate(*call: Any) -> None:
        lanes = _Lanes(call)
        build = lanes.builder
        segments, count, values, lines, weights = lanes.arguments
        near, far = (lanes.splat(build.fmul(weight, ir.FloatType()(0.5))) for weight in weights)

        def half(at: Any) -> Any:
            one, other = (lanes.load(values, build.add(line, at)) for line in lines)
            return lanes.multiply_add(one, near, build.fmul(other, far))

        width, last = count.type(LANES), cgutils.alloca_once_value(build, half(count.type(0)))
        with cgutils.for_range(build, count) as loop:
            at = build.mul(loop.index, width)
            below, above, to = build.load(last), half(build.add(at, width)), build.add(at, at)
            build.store(above, last)
            lanes.store(build.fadd(above, below), segments, to)
            rise = build.fmul(build.fsub(above, below), _FLOATS(2.0**-31))
            lanes.store(rise, segments, build.add(to, width))

    pair, weighing = types.UniTuple(types.int64, 2), types.UniTuple(types.float32, 2)
    return types.void(segments, types.intp, values, pair, weighing), generate


@intrinsic
def add_stretched(_: Any, sums: Any, count: Any, segments: Any, start: Any, step: Any) -> Any:
    """Add to vector i of `sums` the value of `segments` at `(start + i * step) / 2**32`."""

    def generate(*call: Any) -> None:
        lanes = _Lanes(call)
        build = lanes.builder
        sums, count, segments, start, step = lanes.arguments
        whole, advance = start.type, lanes.splat(build.trunc(step, _INT))
        # With its sign, a phase runs from the segment's middle.
        first = lanes.splat(build.trunc(build.add(start, whole(2**31)), _INT))
        phases = cgutils.alloca_once_value(build, first)
        with cgutils.for_range(build, count) as loop:
            segment = build.lshr(build.add(start, build.mul(loop.index, step)), whole(32))
            at, to = build.mul(segment, whole(2 * LANES)), build.mul(loop.index, whole(LANES))
            middle, rise = lanes.load(segments, at), lanes.load(segments, build.add(at, whole(LANES)))
            phase = build.load(phases)
            build.store(build.add(phase, advance), phases)
            total = build.fadd(lanes.load(sums, to), middle)
            lanes.store(lanes.multiply_add(rise, build.sitofp(phase, _FLOATS), total), sums, to)

    return types.void(sums, types.int64, segments, types.int64, types.int64), generate
