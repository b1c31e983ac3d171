"""How good predictions are, over the rows that have both values."""

import polars as pl

from dmsql.expr.impurity import ssd
from dmsql.expr.operands import Operand, constant, double, equal, label, nan, number, operand, ratio


def me(actual: Operand, predicted: Operand) -> pl.Expr:
    """Mean error. Positive means over-prediction."""
    return number(error(actual, predicted).mean())


def mae(actual: Operand, predicted: Operand) -> pl.Expr:
    """Mean absolute error."""
    return error(actual, predicted).abs().mean()


def mape(actual: Operand, predicted: Operand) -> pl.Expr:
    """Mean absolute error in percent of the actual value. Null if any actual value is 0."""
    # An actual value of 0 becomes NaN, which spoils the mean where a null would be skipped.
    base = pl.when(double(actual) == 0).then(nan()).otherwise(double(actual))
    return number((error(actual, predicted) / base).abs().mean() * 100)


def sse(actual: Operand, predicted: Operand) -> pl.Expr:
    """Sum of the squared errors."""
    squares = error(actual, predicted) ** 2
    return pl.when(squares.count() > 0).then(squares.sum())


def rmse(actual: Operand, predicted: Operand) -> pl.Expr:
    """Root of the mean squared error."""
    return (error(actual, predicted) ** 2).mean().sqrt()


def r2(actual: Operand, predicted: Operand) -> pl.Expr:
    """Share of the variation that the predictions explain. Null if `actual` is constant."""
    scored = pl.when(number(predicted).is_not_null()).then(operand(actual))
    return -ratio(sse(actual, predicted), ssd(scored)) + 1


def accuracy(actual: Operand, predicted: Operand) -> pl.Expr:
    """Share of the predictions that are right."""
    return _correct(actual, predicted).mean()


def error_rate(actual: Operand, predicted: Operand) -> pl.Expr:
    """Share of the predictions that are wrong."""
    return (~_correct(actual, predicted)).mean()


def precision(actual: Operand, predicted: Operand, positive: object) -> pl.Expr:
    """Among the rows predicted as the class `positive`, the share that are of it."""
    return pl.when(_is(predicted, positive)).then(_correct(actual, predicted)).mean()


def recall(actual: Operand, predicted: Operand, positive: object) -> pl.Expr:
    """Among the rows of the class `positive`, the share predicted so."""
    return pl.when(_is(actual, positive)).then(_correct(actual, predicted)).mean()


def f1(actual: Operand, predicted: Operand, positive: object) -> pl.Expr:
    """Harmonic mean of precision and recall for the class `positive`."""
    involved = _is(actual, positive) | _is(predicted, positive)
    correct = _correct(actual, predicted)
    return f1_from_counts((involved & correct).sum(), (involved & ~correct).sum())


def f1_from_counts(hits: Operand, mistakes: Operand) -> pl.Expr:
    """0 rather than null when only one of precision and recall is undefined."""
    return ratio(double(hits) * 2, double(hits) * 2 + double(mistakes))


def error(actual: Operand, predicted: Operand) -> pl.Expr:
    return number(double(predicted) - double(actual))


def _correct(actual: Operand, predicted: Operand) -> pl.Expr:
    return equal(label(actual), label(predicted))


def _is(labels: Operand, positive: object) -> pl.Expr:
    return equal(operand(labels), constant(positive))
