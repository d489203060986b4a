"""The player's page in a real browser. What it should hold is worked out from the rows below."""

import csv
import json
import math
import re
from dataclasses import replace
from urllib.parse import unquote, urlencode

import browser
import numpy as np
import pytest
from support import REPOSITORY, CommandFailed, car

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.findings import Finding
from grae3dmot.core.scene import Scene
from grae3dmot.formats import load_format
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import Source
from grae3dmot.viewer import player
from grae3dmot.viewer.player import write_player

START_US = 2**53 + 1  # which no number in a page can hold
EAST, NORTH = 500_000.1234, 5_400_000.4321
HOSTILE = '</script><img src=x onerror="document.title=1"><!--&amp;'
# Each track's frames, and its distance from the road. 12 goes on as 7, and predicts frames 8 and 9.
LIVES = {"12": (range(10), 0), "7": (range(8, 20), 0.3), "40": (range(20), 12), HOSTILE: ((5,), -9)}
ENTER, RIGHT, LEFT, SHIFT, CONTROL = "\ue007", "\ue014", "\ue012", "\ue008", "\ue009"
# Notes the text that the last picture has drawn, with its place and width, and its last ellipse.
SPY = """
const pen = CanvasRenderingContext2D.prototype, {fillText, clearRect} = pen;
pen.clearRect = function (...all) {
  if (this.canvas.id === "view") window.drawn = [];
  clearRect.apply(this, all);
};
const {ellipse} = Path2D.prototype;
Path2D.prototype.ellipse = function (...all) {
  window.lastEllipse = all;
  ellipse.apply(this, all);
};
pen.fillText = function (text, x, y) {
  if (this.canvas.id === "view") drawn.push([text, x, y, this.measureText(text).width]);
  fillText.call(this, text, x, y);
};
"""


def true_row(name, frame, turned=False):
    yaw = 0.123456 * (frame - 9)
    box = [EAST + frame, NORTH + LIVES[name][1], 0.81234, 4.56789, 1.9, 1.6]
    return [START_US + frame * 100_000, *box, yaw + math.pi * turned]


def drive(name="north"):
    rows = [(frame, k, own) for k, own in enumerate(LIVES) for frame in LIVES[own][0]]
    frames, ids, names = zip(*sorted(rows), strict=True)
    geometry = [true_row(own, frame)[1:] for own, frame in zip(names, frames, strict=True)]
    tracks = Boxes.of(geometry, [own == HOSTILE for own in names], 0.9, ids=ids, frames=frames)
    tracks.sources[(tracks.ids == 0) & (tracks.frames >= 8)] = -1
    times = START_US + 100_000 * np.arange(20)
    scene = Scene(name, name, name, ["car", HOSTILE, "truck"], times)
    scene.meta["track_names"] = list(LIVES)
    return scene, tracks


@pytest.fixture(scope="module")
def chromium():
    pytest.importorskip("selenium", reason="needs the dev extra")
    if reason := browser.missing():
        pytest.skip(reason)
    with browser.start() as driver:
        yield driver


class Page:
    def __init__(self, driver, folder):
        self.driver, self.folder, self.path = driver, folder, folder / "page.html"
        self.script, self.first = driver.execute_script, SPY

    def open(self, **address):
        browser.load(self.driver, self.path, f"#{urlencode(address)}" * bool(address), self.first)
        where = {"behavior": "allow", "downloadPath": str(self.folder)}
        self.driver.execute_cdp_cmd("Browser.setDownloadBehavior", where)

    def show(self, *drives, findings=None, **options):
        write_player(self.path, *zip(*drives, strict=True), findings, **options)
        self.open()

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def text(self, selector):
        return self.script("return document.querySelector(arguments[0]).textContent", selector)

    def until(self, selector, text):
        holds = f"document.querySelector('{selector}').textContent.includes({json.dumps(text)})"
        browser.until(self.driver, holds)

    def click(self, selector):
        self.find(selector).click()
        browser.until(self.driver, "true")

    def act(self, build):
        from selenium.webdriver import ActionChains

        build(ActionChains(self.driver, duration=0)).perform()
        browser.until(self.driver, "true")

    def press(self, keys, held=None):
        if held:
            self.act(lambda chain: chain.key_down(held).send_keys(keys).key_up(held))
        else:
            self.act(lambda chain: chain.send_keys(keys))

    def go(self, **address):
        self.script("location.hash = arguments[0]", urlencode(address))
        self.until("#track-name", f"Track {address['track']}")
        self.until("#clock", f"frame {address['frame']}")

    def click_ground(self, east_m, north_m):
        """From the middle of a view that has closed in on a track, with 16 m to its nearer edge."""
        view = self.find("#view")
        scale = min(view.size.values()) / 32
        offset = round(east_m * scale), round(-north_m * scale)
        self.act(lambda chain: chain.move_to_element_with_offset(view, *offset).click())

    def drawn(self):
        return {text: place for text, *place in self.script("return drawn")}

    def picture(self):
        return self.script("return document.getElementById('view').toDataURL()")

    def download(self):
        from selenium.webdriver.support.wait import WebDriverWait

        self.click("#download")
        path = self.folder / "corrections.json"
        WebDriverWait(self.driver, 30, 0.02).until(lambda _: path.exists() and path.stat().st_size)
        file = json.loads(path.replace(self.folder / "taken.json").read_text())
        assert (file["kind"], file["format_version"]) == ("grae corrections", 1)
        return {name: {t["id"]: t for t in own} for name, own in file["sequences"].items()}


@pytest.fixture
def page(chromium, tmp_path):
    yield Page(chromium, tmp_path)
    chromium.execute_script("try { localStorage.clear() } catch {}")
    assert chromium.get_log("browser") == []  # no error, and nothing that the policy had to block


def assert_track(entry, rows, kind="car", deleted=False):
    assert (entry["class"], entry["deleted"]) == (kind, deleted)
    assert [row[0] for row in entry["rows"]] == [row[0] for row in rows]
    error = np.array([row[1:] for row in entry["rows"]]) - [row[1:] for row in rows]
    assert abs(error[:, :6]).max() < 1e-3
    assert abs(np.angle(np.exp(1j * error[:, 6]))).max() < 1e-4


def test_every_kind_of_correction_reaches_the_file_and_outlasts_a_reload(page):
    page.show(drive(), drive(HOSTILE))
    page.go(sequence="north", frame=8, track="7")
    page.press("j")
    page.click("#partners button")
    assert page.text("#track-name") == "Track 12 · checked"
    page.go(sequence="north", frame=15, track="40")
    page.press("st")
    page.click("#class option[value=truck]")
    page.go(sequence=HOSTILE, frame=5, track=HOSTILE)
    page.press("d")
    page.go(sequence=HOSTILE, frame=3, track="12")
    page.click("#accept")
    page.open()
    assert "not yet downloaded" in page.text("#saved")
    file = page.download()
    north, other = file["north"], file[HOSTILE]
    assert (set(north), set(other)) == ({"12", "40", "41"}, {"12", HOSTILE})
    assert_track(north["12"], [true_row("12" if f < 8 else "7", f) for f in range(20)])
    assert_track(north["40"], [true_row("40", f) for f in range(15)])
    assert_track(north["41"], [true_row("40", f, turned=True) for f in range(15, 20)], "truck")
    assert_track(other["12"], [true_row("12", f) for f in range(10)])
    assert_track(other[HOSTILE], [true_row(HOSTILE, 5)], HOSTILE, deleted=True)
    assert page.text("#saved") == "All downloaded"

    page.press("zzzz", CONTROL)
    page.open()
    page.click("#redo")
    file = page.download()
    assert list(file) == ["north"]
    assert_track(file["north"]["41"], [true_row("40", f, turned=True) for f in range(15, 20)])
    scene, tracks = drive()
    page.show((scene, tracks[:-1]), drive(HOSTILE))  # other tracks at the same path
    assert page.text("#edit-count") == "none yet"


def test_a_click_selects_or_joins_and_two_objects_are_not_joined(page):
    page.show(drive())
    page.go(frame=9, track="7")
    page.press("j")
    page.click_ground(0, 11.7)
    assert "7 and 40 are in different places at 0.8 s" in page.text("#message")
    page.click_ground(0, -0.3)
    assert page.text("#edits") == "Joined 7 and 12"
    page.click_ground(0, 11.7)
    assert page.text("#track-name") == "Track 40"
    assert page.text("#track-facts") == "car, from 0.0 to 1.9 s\n20 boxes"
    assert "confidence 0.90\n4.6 × 1.9 × 1.6 m, 10.0 m/s" in page.text("#track-now")
    chart = page.find("#chart")
    page.act(
        lambda c: c.move_to_element_with_offset(chart, chart.size["width"] // 2 - 3, 0).click()
    )
    assert page.text("#clock") == "1.90 s · frame 19"


def test_it_plays_steps_scrubs_pans_zooms_and_follows(page):
    scene, tracks = drive()
    scene.poses = np.tile(np.eye(4), (20, 1, 1))
    scene.poses[:, :2, 3] = [(EAST + frame, NORTH + 20) for frame in range(20)]
    page.show((scene, tracks))
    start = page.drawn()["40"]
    page.press(RIGHT, SHIFT)
    page.press(LEFT)
    assert page.text("#clock") == "0.90 s · frame 9"
    assert page.drawn()["40"] == pytest.approx(start, abs=4)  # it keeps up with the ego
    before, view = page.drawn()["40"], page.find("#view")
    page.act(lambda chain: chain.drag_and_drop_by_offset(view, 60, -40))
    assert page.drawn()["40"][:2] == pytest.approx([before[0] + 60, before[1] - 40], abs=1)
    page.press(" ")
    page.until("#clock", "frame 19")
    assert page.drawn()["40"][0] > before[0] + 100 and page.text("#play") == "Play"
    page.click("#scrubber")
    assert re.search(r"frame (9|10)$", page.text("#clock"))
    page.press("e")
    page.press("++++")
    assert "40 car" in page.drawn()
    page.find("#find").send_keys("7" + ENTER)
    page.until("#track-name", "Track 7")
    middle = page.drawn()["7 car"]
    page.press(RIGHT * 3)
    assert page.drawn()["7 car"][0] == pytest.approx(middle[0], abs=15)


def test_a_long_drive_without_poses_stays_in_view(page):
    frames = np.arange(600)
    scene = replace(drive()[0], timestamps_us=frames * 100_000, meta={})
    page.show((scene, Boxes.of([car(5.0 * frame) for frame in frames], ids=77, frames=frames)))
    page.open(frame=500)
    view = page.find("#view").size
    assert page.drawn()["77"][:2] == pytest.approx([view["width"] / 2, view["height"] / 2], abs=40)


def test_the_review_list_goes_to_the_moment_and_names_stay_text(page):
    findings = [
        [Finding(0, 0.6, "broken", 9, (EAST + 9, NORTH), "ends where 7 starts", other=1)],
        [
            Finding(3, 0.9, "false", 5, (EAST + 5, NORTH - 9), HOSTILE),
            Finding(-1, 0.2, "untracked", 2, (EAST, NORTH + 30), "3 strong detections"),
        ],
    ]
    page.show(drive(), drive(HOSTILE), findings=findings, title=HOSTILE)
    assert re.findall(r"\d+%", page.text("#findings")) == ["90%", "60%", "20%"]
    page.click("#findings button")
    page.until("#track-name", HOSTILE)
    assert page.text("#track-reason") == page.text("h1") == HOSTILE
    page.press("dn")
    page.until("#track-name", "Track 12")
    assert (page.text("#clock"), page.text("#progress")) == ("0.90 s · frame 9", "1 of 3 done")
    page.press("n")
    page.until("#message", "3 strong detections")
    assert not page.find("#track").is_displayed()
    assert page.script("return document.images.length") == 0
    assert page.driver.title == f"{HOSTILE} · grae"
    policy = page.find("meta[http-equiv]").get_attribute("content")
    assert policy.startswith("default-src 'none'; script-src 'sha256-")


def test_ids_in_a_crowd_never_cover_each_other_and_the_rest_are_counted(page):
    places = np.random.default_rng(0).uniform(-12, 12, (200, 2))
    tracks = Boxes.of([[x, y, 0, 0.7, 0.7, 1.7, 0] for x, y in places], ids=1000 + np.arange(200))
    scene = replace(drive()[0], meta={})
    for radius_m, all_fit in ((16, True), (150, False)):
        page.show((scene, tracks), radius_m=radius_m)
        drawn = page.drawn()
        x, y, width = np.array([place for text, place in drawn.items() if text.isdigit()]).T
        covers = (x < (x + width)[:, None]) & (x[:, None] < x + width) & (abs(y - y[:, None]) < 11)
        assert covers.sum() == len(x) > 30
        assert (len(x) == 200) == all_fit
        assert all_fit or f"zoom in for {200 - len(x)} more ids" in "".join(drawn)


def test_a_page_of_some_seconds_corrects_whole_tracks_while_they_fit(page, monkeypatch):
    for limit, frames in ((30, range(20)), (29, range(2, 5))):
        monkeypatch.setattr(player, "MAX_BOXES", limit)
        page.show(drive(), span_s=(0.15, 0.45))
        page.go(frame=4, track="40")
        page.press(RIGHT + "t")
        assert page.text("#clock") == "0.40 s · frame 4"
        assert_track(page.download()["north"]["40"], [true_row("40", f, True) for f in frames])
        assert ("only for those parts" in page.text("#warnings")) == (limit == 29)


def test_a_browser_that_refuses_storage_is_named_and_still_downloads(page):
    page.first += ";Object.defineProperty(window, 'localStorage', {get() { throw new Error() }})"
    page.show(drive())
    assert "refuses to store" in page.text("#warnings")
    page.go(frame=0, track="40")
    page.press("a")
    assert list(page.download()["north"]) == ["40"]


def write_rows(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path


def test_each_layer_shows_its_own_boxes(grae, page):
    """The ego faces north, so a track that is unsure of its range is unsure towards the north."""
    box, ego = "x,y,z,length,width,height,yaw", "ego_x,ego_y,ego_z,ego_yaw"
    pose, start = (100, 200, 0, math.pi / 2), "timestamp,class,score"
    tracks = write_rows(
        page.folder / "t.csv",
        f"{start},track_id,{box},vx,vy,Cov X X,cov_x_y,cov_y_y,{ego}",
        [
            (time, "car", score, name, *car(x), 5, 0, 4, 0, 0.25, *pose)
            for time in (0, 0.1, 0.2)
            for name, score, x in (("sure", 0.9, 10), ("faint", 0.2, -10))
        ],
    )
    detections = write_rows(
        page.folder / "d.csv",
        f"{start},sensor,{box},{ego}",
        [
            *((time, "car", 0.81, "lidar", *car(10), *pose) for time in (-0.1, 0, 0.1, 0.2)),
            (0, "bus", 0.62, "radar", *car(0, 9), *pose),
        ],
    )
    labels = [(time, "car", "a", *car(0, -9), *pose) for time in (0, 0.2)]
    labels = write_rows(page.folder / "l.csv", f"timestamp,class,track_id,{box},{ego}", labels)
    given = "--detections", detections, "--labels", labels
    grae("view", tracks, "-o", page.path, "--radius", 15, *given)
    page.open()
    assert "0.81" in page.drawn()  # in a frame that has no track
    page.press(RIGHT)
    assert {"sure car", "faint car", "0.81", "0.62"} <= set(page.drawn())
    assert page.drawn()["sure car"][1] < page.drawn()["faint car"][1]
    assert "lidarradarlabel" in page.text("#legend")
    gone = {"unlikely": "faint car", "scores": "0.81", "ids": "sure car"}
    for name in ("velocities", "covariances", "errors", "labels", *gone, "detections", "tracks"):
        before = page.picture()
        page.click(f"[name={name}]")
        assert page.picture() != before and gone.get(name) not in page.drawn(), name
    major, minor, angle = page.script("return lastEllipse.slice(2, 5)")
    metre = min(page.find("#view").size.values()) / 30
    assert (major, minor) == pytest.approx((2 * 2.448 * metre, 0.5 * 2.448 * metre), rel=0.02)
    assert math.cos(angle) == pytest.approx(0, abs=0.02)
    page.go(frame=1, track="sure")
    page.press("a")  # also where there is no label
    assert [row[0] for row in page.download()[""]["sure"]["rows"]] == [0, 100_000, 200_000]


def test_the_download_holds_when_tracking_again(grae, page):
    boxes = [(f / 10, "car", 0.9, *car(f, y)) for f in range(12) for y in (0, 10)]
    boxes = write_rows(page.folder / "b.csv", "timestamp,class,score,x,y,z,l,w,h,yaw", boxes)
    tracks = page.folder / "t.csv"

    def tracked(*options):
        grae("track", boxes, "-o", tracks, "--offline", *options)
        with tracks.open() as file:
            return list(csv.DictReader(file))

    names = {round(float(row["y"])): row["track_id"] for row in tracked()}
    grae("view", tracks, "-o", page.path, "--track", names[0])
    page.open()
    page.press("d")
    page.go(frame=3, track=names[10])
    page.press("t")
    page.download()
    rows = tracked("--corrections", page.folder / "taken.json")
    assert [row["track_id"] for row in rows] == [names[10]] * 12
    assert [abs(float(row["yaw"])) for row in rows] == pytest.approx([math.pi] * 12, abs=0.01)


def test_too_many_boxes_are_refused_with_the_options_that_help(grae, tmp_path, monkeypatch):
    command = "view", REPOSITORY / "examples/labels.csv", "-o", tmp_path / "page.html"
    monkeypatch.setattr(player, "MAX_BOXES", 300)
    with pytest.raises(CommandFailed, match=r"the limit is 300\. Choose .* --start and --end"):
        grae(*command)
    with pytest.raises(CommandFailed, match="no frame lies between --start and --end"):
        grae(*command, "--start", 999)
    assert not command[-1].exists()
    for _ in range(2):
        grae(*command, "--end", 0.5)
    command[-1].write_text("mine")
    with pytest.raises(CommandFailed, match="has been changed since"):
        grae(*command, "--end", 0.5)


def test_a_case_of_the_diagnosis_opens_its_moment(grae, page):
    header = "sequence,timestamp,class,track_id,score,x,y,z,length,width,height,yaw"
    true = [(name, f / 10, "car", "a", 1, *car(0)) for name in ("a", HOSTILE) for f in range(7)]
    false = [(HOSTILE, frame / 10, "car", "b&c=#", 0.9, *car(30)) for frame in range(4, 7)]
    for name, rows in {"labels.csv": true, "tracks.csv": true + false}.items():
        write_rows(page.folder / name, header, rows)
    files = page.folder / "tracks.csv", "--labels", page.folder / "labels.csv"
    (case,) = json.loads(grae("diagnose", *files, "-o", page.folder / "a #1.html", "--json"))[
        "cases"
    ]
    browser.new_tab(page.driver, SPY)
    page.driver.get((page.folder / "a #1.html").as_uri())
    page.find("article a").click()
    page.until("#track-name", "Track b&c=#")
    assert "a #1.player.html#" in unquote(page.driver.current_url)
    assert page.text("#sequence :checked") == HOSTILE
    assert page.text("#clock").startswith(f"{case['time_s']:.2f} s")
    assert not page.find("#accept").is_displayed()


def test_covariances_are_read_back_from_a_cameras_axes_and_centimetres(tmp_path):
    """A camera's z is our x, and its x is our −y."""
    header = "timestamp,class,score,track_id,x,y,z,l,w,h,yaw,cov_x_x,cov_x_z,cov_z_z"
    row = 0, "car", 0.9, "a", 100, 80, 2000, 450, 190, 160, 0, 1e4, 0.5e4, 9e4
    path = write_rows(tmp_path / "t.csv", header, [row])
    source = Source(settings=ReadSettings(axes="camera", length_unit="cm"))
    ((scene, _),) = load_format("table").read_boxes(path, source).results
    assert scene.extras["place_covariances"][0, 2:] == pytest.approx([9, -0.5, 1])
