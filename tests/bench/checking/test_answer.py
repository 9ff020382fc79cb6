"""Outputs against the reference's."""

import math

import pytest
import torch

from warpwatch.bench import Case
from warpwatch.bench.checking import errors
from warpwatch.bench.checking.answer import Answer
from warpwatch.bench.checking.errors import Wrong
from warpwatch.bench.invoke.calls import Inputs

NAN, INF = math.nan, math.inf


def compare(outputs, expected, tolerance):
    case = Case(inputs=tuple, providers={"any": print}, reference=lambda: expected, tolerance=tolerance)
    return Answer(Inputs(case)).compare(outputs).max_error


def error(got, right, tolerance=None):
    return compare([torch.as_tensor(got)], [torch.as_tensor(right)], tolerance)


def test_the_error_is_relative_to_the_value_plus_the_root_mean_square():
    assert error([2.0, -2.5], [2.0, -2.0], tolerance=0.125) == 0.125
    with pytest.raises(Wrong, match=r"beyond the tolerance of 0\.12:"):
        error([2.0, -2.5], [2.0, -2.0], tolerance=0.12)


def test_nan_and_infinities_are_right_where_the_reference_has_them():
    assert error([NAN, INF, -INF, 1.0], [NAN, INF, -INF, 1.0]) == 0


@pytest.mark.parametrize(
    ("got", "right"), [(NAN, 1.0), (1.0, NAN), (INF, 1.0), (1.0, INF), (-INF, INF), (NAN, INF), (INF, NAN)]
)
def test_anywhere_else_they_are_wrong_at_any_tolerance(got, right):
    with pytest.raises(Wrong, match=rf"at \[1\], is {got:g} where the reference has {right:g}"):
        error([1.0, got], [1.0, right], tolerance=1e18)


@pytest.mark.parametrize("special", [NAN, INF, -INF])
def test_one_in_the_reference_excuses_no_other_value(special):
    with pytest.raises(Wrong, match="1 of 2 values"):
        error([special, 1.1], [special, 1.0])


def test_zeros_do_not_pass_for_small_values():
    with pytest.raises(Wrong, match="1,000 of 1,000 values"):
        error(torch.zeros(1000), torch.full((1000,), 1e-12))


@pytest.mark.parametrize(
    ("dtype", "too_far"),
    [
        (torch.float64, 1e-7),
        (torch.float32, 1e-3),
        (torch.complex64, 1e-3),
        (torch.float16, 2e-2),
        (torch.bfloat16, 0.1),
        (torch.float8_e4m3fn, 0.5),
    ],
)
def test_the_default_bound_allows_the_dtypes_rounding_and_little_more(dtype, too_far):
    right = torch.linspace(-3, 3, 1001, dtype=torch.float64)
    assert error(right.to(dtype), right) < too_far / 10
    with pytest.raises(Wrong):
        error((right * (1 + too_far)).to(dtype), right)


def test_what_the_outputs_dtype_rounds_to_zero_is_right_beside_other_values():
    assert error(torch.tensor([0, 0, 1e-6], dtype=torch.float16), [1e-9, 1e-9, 1e-6]) < 1e-3


@pytest.mark.parametrize("tolerance", [None, 1e-2])
def test_values_so_small_that_zeros_would_pass_are_refused(tolerance):
    zeros = torch.zeros(4, dtype=torch.float16)
    with pytest.raises(ValueError, match=r"all round to zero in torch\.float16"):
        error(zeros, torch.full((4,), 1e-9), tolerance)
    with pytest.raises(Wrong, match="all zeros"):
        error(zeros, torch.tensor([0, 0, 0, 4e-8]), tolerance or 1e-3)
    assert error(zeros, torch.zeros(4), tolerance) == 0


@pytest.mark.parametrize(("got", "right"), [(2**62 + 1, 2**62), (1, 0), (True, False)])
def test_integers_and_booleans_must_be_equal(got, right):
    assert error([right], [right]) == 0
    with pytest.raises(Wrong, match=f"is {got} where the reference has {right}"):
        error([got], [right])


def test_a_reference_in_float64_does_not_excuse_integers_that_were_added_in_float32():
    x = torch.tensor([2**28 + 1], dtype=torch.int32)
    case = Case(inputs=lambda: (x,), providers={"any": print}, reference=lambda x: (x.double() + 2).int())
    with pytest.raises(Wrong, match="is 268435456 where the reference has 268435459"):
        Answer(Inputs(case)).compare([(x.float() + 2).int()])


@pytest.mark.parametrize(
    ("got", "right", "words"),
    [
        (-14.172563, -9.448375, "-14.2 where the reference has -9.45"),
        (0.12348, 0.12342, "0.1235 where the reference has 0.1234"),
        (1 + 2**-23, 1.0, "1.0000001 where the reference has 1"),
    ],
)
def test_a_message_has_only_the_digits_that_tell_the_values_apart(got, right, words):
    with pytest.raises(Wrong, match=f"is {words}$"):
        error([got], [right], tolerance=1e-9)


def test_shapes_are_never_broadcast():
    with pytest.raises(Wrong, match=r"shape \(4, 1\), and the reference \(4,\)"):
        error(torch.ones(4, 1), torch.ones(4))


def test_scalars_empty_tensors_and_other_layouts_are_compared_by_value():
    matrix = torch.arange(6.0).reshape(2, 3)
    got = [torch.tensor(2.0), torch.empty(0, 3), matrix.T.contiguous().T, matrix.to_sparse()]
    assert compare(got, [torch.tensor(2.0), torch.empty(0, 3), matrix, matrix], None) == 0
    with pytest.raises(Wrong, match="is 3 where the reference has 2"):
        error(3.0, 2.0)


def test_the_output_at_fault_is_named():
    one = torch.ones(2)
    with pytest.raises(Wrong, match="of output 1 are"):
        compare([one, -one], [one, one], None)
    with pytest.raises(Wrong, match="it gave 2 outputs, and the reference 1"):
        compare([one, one], [one], None)


def test_the_worst_value_is_found_in_whichever_piece_it_lies(monkeypatch):
    monkeypatch.setattr(errors, "PIECE", 5)
    got = torch.ones(4, 4)
    got[0, 1], got[2, 3], got[3, 3] = 2, 9, 3
    with pytest.raises(Wrong, match=r"3 of 16 values .* at \[2, 3\], is 9 where"):
        error(got, torch.ones(4, 4))


@pytest.mark.parametrize("mask", [-1e4, -65504.0, -1e9, -3.4e38])
def test_a_finite_mask_hides_no_error(mask):
    right = [1.0, 1e-9, mask, mask, mask]
    assert error([1.0, 2e-9, mask, mask, mask], right) < 1e-8
    with pytest.raises(Wrong, match="1 of 5 values"):
        error([1.1, 1e-9, mask, mask, mask], right)


def failure(shape, place):
    got = torch.ones(shape)
    got[place] = NAN
    with pytest.raises(Wrong) as caught:
        error(got, torch.ones(shape))
    return caught.value


@pytest.mark.parametrize(
    ("shape", "place", "pattern"),
    [
        ((1000,), slice(-3, None), "the last 3 elements"),
        ((8, 100), (7, 99), "the last element"),
        ((8, 100), (7, slice(97, None)), "the last 3 elements"),
        ((1000,), slice(200, 264), "elements 200 to 263"),
        ((64, 128), (slice(32, 48), slice(48, 64)), "one 16 x 16 tile, starting at [32, 48]"),
        ((3, 64, 64), (..., slice(16), slice(8)), "3 tiles of 16 x 8, starting at [0, 0, 0]"),
        ((64, 128), (..., -1), "the last column"),
        ((2, 64, 128), (slice(None), slice(2)), "the first 2 rows"),
        ((4, 8, 8), 2, "slice 2 of axis 0"),
    ],
)
def test_a_failure_names_its_pattern(shape, place, pattern, monkeypatch):
    monkeypatch.setattr(errors, "PIECE", 999)
    assert f": {pattern}; the worst" in str(failure(shape, place))


def test_scattered_errors_have_no_pattern():
    assert "of 0.0001; the worst" in str(failure((64, 64), ([1, 30, 60], [50, 2, 9])))


def test_the_map_shows_the_blocks_that_are_wrong():
    error_map = failure((64, 128), (slice(32, 36), slice(48, 50))).fields["error_map"]
    assert (error_map["output"], error_map["shape"]) == (0, [64, 128])
    assert torch.tensor(error_map["cells"]).shape == (32, 64)
    assert (torch.tensor(error_map["cells"]) > 1).nonzero().tolist() == [[16, 24], [17, 24]]
