"""One network's junction tree, run on many rows of evidence at once with the rows in the vector lanes."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from prmdb.arrays import Floats, Ints
from prmdb.kernels.jit import kernel

LANES = 16

_SLOT = ir.VectorType(ir.DoubleType(), LANES)


class Tree(NamedTuple):
    """Cliques in order of elimination. Only messages are stored: a clique's cells are computed in passing.

    A *slot* holds one number per lane. The first slots are the evidence on each label of each variable, and
    the rest the cliques' messages.
    """

    cliques: Ints  # [cliques, 6]: first cell, end of cells, slots per cell, first slot, end of slots, is root
    potentials: Floats  # per cell that is not zero: the product of its clique's CPDs
    slots: Ints  # per such cell: the slot that it adds to, then those that it multiplies


def _vector(context: Any, builder: Any, kind: Any, array: Any, slot: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data if isinstance(kind, types.Array) else array
    return builder.gep(builder.bitcast(data, _SLOT.as_pointer()), [slot])


def _slotwise(instruction: str) -> Callable[..., None]:
    """`f(left, i, right, j)` updates slot `i` of `left` by slot `j` of `right`, in vector instructions.

    Numba's own loops over so few lanes are four times slower. The lanes of `kernels.lanes` are float32,
    whose range would not hold the probability of a row.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        left, right = (_vector(context, builder, signature.args[i], *values[i : i + 2]) for i in (0, 2))
        operands = [builder.load(pointer, align=8, typ=_SLOT) for pointer in (left, right)]
        builder.store(getattr(builder, instruction)(*operands), left, align=8)

    def define(_: Any, left: Any, i: Any, right: Any, j: Any) -> Any:
        return types.void(left, types.intp, right, types.intp), emit

    return cast(Callable[..., None], intrinsic(define))


def _define_fill(_: Any, array: Any, slot: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        first = builder.insert_element(ir.Constant(_SLOT, None), values[2], ir.IntType(32)(0))
        filled = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))
        builder.store(filled, _vector(context, builder, array, *values[:2]), align=8)

    return types.void(array, types.intp, types.float64), emit


def _define_register(_: Any) -> Any:
    """One slot on the stack, which LLVM then keeps in registers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once(builder, _SLOT), ir.DoubleType().as_pointer())

    return types.CPointer(types.float64)(), emit


_add, _multiply, _divide = map(_slotwise, ("fadd", "fmul", "fdiv"))
_fill, _register = intrinsic(_define_fill), intrinsic(_define_register)


@kernel(bare=True)
def propagate_rows(
    tree: Tree, evidence: Ints, first: int, end: int, up: Floats, down: Floats,
    starts: Ints, out: Floats, chance: Floats,
) -> None:  # fmt: skip
    """Posteriors for rows `first` to `end` of `evidence` [variables, rows], where -1 is unknown.

    Variable `v` gets [rows, labels] of `out`, from `starts[v] * rows`. `chance` [rows] holds ones, and gets
    the probability of each row's evidence. Nothing is rescaled, so the results hold only where that is well
    clear of underflow. `up` and `down` have room for every slot.
    """
    cliques, slots, rows = tree.cliques, tree.slots, evidence.shape[1]
    product = _register()
    for row in range(first, end, LANES):
        lanes = min(LANES, end - row)
        for variable in range(len(evidence)):
            for slot in range(starts[variable], starts[variable + 1]):
                _fill(down, slot, 0)
                for lane in range(lanes):
                    label = evidence[variable, np.uint64(row + lane)]
                    up[np.uint64(slot * LANES + lane)] = (label < 0) | (label == slot - starts[variable])
        step = 0
        for c in range(len(cliques)):
            width = cliques[c, 2]
            for slot in range(cliques[c, 3], cliques[c, 4]):
                _fill(up, slot, 0)
                _fill(down, slot, cliques[c, 5])
            for cell in range(cliques[c, 0], cliques[c, 1]):
                _fill(product, 0, tree.potentials[cell])
                for i in range(step + 1, step + width):
                    _multiply(product, 0, up, slots[i])
                _add(up, slots[step], product, 0)
                step += width
            if cliques[c, 5]:
                for lane in range(lanes):
                    chance[row + lane] *= up[cliques[c, 3] * LANES + lane]
        for c in range(len(cliques) - 1, -1, -1):  # `down` gathers the posterior of each slot.
            width = cliques[c, 2]
            _fill(product, 0, 1e-307)  # 0 / 0 must be 0.
            for slot in range(cliques[c, 3], cliques[c, 4]):
                _add(up, slot, product, 0)
                _divide(down, slot, up, slot)
            for cell in range(cliques[c, 1] - 1, cliques[c, 0] - 1, -1):
                step -= width
                _fill(product, 0, tree.potentials[cell])
                _multiply(product, 0, down, slots[step])
                for i in range(step + 1, step + width):
                    _multiply(product, 0, up, slots[i])
                for i in range(step + 1, step + width):
                    _add(down, slots[i], product, 0)
        for variable in range(len(evidence)):
            labels = starts[variable + 1] - starts[variable]
            for label in range(labels):
                place, slot = starts[variable] * rows + row * labels + label, starts[variable] + label
                for lane in range(lanes):
                    out[np.uint64(place + lane * labels)] = down[np.uint64(slot * LANES + lane)]
