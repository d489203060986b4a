from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from support import run_python

from grae3dmot.experiments.runs import RunStore
from grae3dmot.experiments.studies.plots import curves

FIRST_RUN = """
import pathlib, sys, time
import mlflow.store.tracking.sqlalchemy_store
from grae3dmot.experiments.runs import RunStore
pathlib.Path(sys.argv[1]).touch()
while len(list(pathlib.Path().glob("*.ready"))) < 2:
    time.sleep(0.01)
RunStore().create("shared", sys.argv[1])
"""


def test_two_processes_can_start_one_store_at_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    names = ["a.ready", "b.ready"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: run_python(FIRST_RUN, name), names))
    assert sorted(run.info.run_name for run in RunStore().find("shared")) == names


def test_a_curve_sets_each_presets_scores_against_its_frames():
    def run(score, preset="", **train):
        params = {f"train.{name}": str(value) for name, value in train.items()} | {"preset": preset}
        data = SimpleNamespace(params=params, metrics={"amota": score}, tags={"row": "kalman"})
        return SimpleNamespace(data=data)

    single = {"steps_per_epoch": 60, "frames_per_step": 1, "clips_per_batch": 1}
    runs = [run(0.6, "paper", epochs=4, **single), run(0.5, "paper", epochs=1, **single), run(0.4)]
    runs += [run(0.3, "rival", epochs=1, steps_per_epoch=5, frames_per_step=6, clips_per_batch=2)]
    level, paper, rival = curves(runs, "amota").axes[0].lines
    assert level.get_ydata() == [0.4, 0.4]
    assert paper.get_xydata().tolist() == [[60, 0.5], [240, 0.6]]
    assert (rival.get_label(), rival.get_xydata().tolist()) == ("rival", [[60, 0.3]])
