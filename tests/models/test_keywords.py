import io

import dask.dataframe as dd
import pytest

import quantrecal as qr

X, Y, _ = qr.datasets.simulate_quadratic(200, 0)


def guess(rows):
    return 5 * rows["x"] ** 2


class Parabola:
    pass


class ParabolaAdapter(qr.Adapter):
    def __init__(self, model, curvature=1):
        super().__init__(model)
        self.curvature = curvature

    def forecast(self, X):
        return qr.Forecast(qr.PointPrediction(self.curvature * X["x"] ** 2), X)


qr.register_adapter(Parabola, ParabolaAdapter)


def suggests(call, wrong, right):
    return pytest.raises(TypeError, match=rf"^{call}\(\) .* '{wrong}'\. Did you mean '{right}'\?$")


@pytest.mark.parametrize(
    ("model", "wrong", "right"),
    [
        (guess, "famly", "family"),
        (guess, "trails", "trials"),
        (Parabola(), "curvatur", "curvature"),
        ([Parabola(), Parabola()], "curvatur", "curvature"),
        ({0.1: Parabola(), 0.9: Parabola()}, "bound", "bounds"),
    ],
)
def test_every_call_that_takes_a_model_suggests_each_kind_of_keyword(model, wrong, right):
    for call, rows in ((qr.recalibrate, (X, Y)), (qr.diagnose, (X, Y)), (qr.predict_dist, (X,))):
        with suggests(call.__name__, wrong, right):
            call(model, *rows, **{wrong: 1})


def test_a_calls_own_arguments_are_suggested():
    with suggests("recalibrate", "sample_weights", "sample_weight"):
        qr.recalibrate(guess, X, Y, sample_weights=Y)
    for model in (guess, qr.Normal(mean=0, sd=1)):
        with suggests("diagnose", "levels", "level"):
            qr.diagnose(model, X, Y, levels=0.9)


def test_a_keyword_like_no_other_gets_the_list():
    with pytest.raises(TypeError, match=r"Here it takes model, X, family, .*, curvature\.$"):
        qr.predict_dist(Parabola(), X, kernel="flat")


def test_an_ensembles_options_reach_its_members():
    dist = qr.predict_dist([Parabola(), Parabola()], X, curvature=5)
    assert dist.mean() == pytest.approx(guess(X).to_numpy())


def test_a_recalibrated_model_names_the_method_that_was_called():
    model = qr.recalibrate(guess, X, Y, qr.GlobalRecalibrator())
    for method in ("base_dist", "predict_dist", "predict", "predict_interval"):
        with suggests(method, "trails", "trials"):
            getattr(model, method)(X, trails=3)
    for rows in (X, dd.from_pandas(X, npartitions=2)):
        with suggests("predict_interval", "levl", "level"):
            model.predict_interval(rows, levl=0.9)


@pytest.mark.parametrize(("wrong", "right"), [("feature", "features"), ("modle", "model")])
def test_load_suggests_what_the_file_needs(wrong, right):
    model = qr.recalibrate(guess, X, Y, qr.GlobalRecalibrator(), features=guess)
    qr.save(model, file := io.BytesIO())
    with suggests("load", wrong, right):
        qr.load(file, **{wrong: guess})
