"""Model-written pages on each side of the line between a lab and a live system."""

import pytest

from doorsign.classify.decision import decide
from tests.classify.test_decide import PUBLIC, seen

FLASK = {"server": "Werkzeug/3.0.1 Python/3.12"}
RELOAD = "<script src='/@vite/client'></script>"


@pytest.mark.parametrize(
    "body",
    [
        "<title>Baby SQLi</title><p>Can you log in as admin and get the flag?",
        "<title>web100</title><p>The flag is in /flag.txt. Good luck!",
        "<title>Acme</title><p>It has security holes on purpose. All accounts are invented.",
        "<title>Boutique</title><p>Elle a des failles volontaires. Les comptes sont fictifs.",
        "<title>Bank</title><p>Уязвимости оставлены намеренно, для обучения.",
        "<title>Sklep</title><p>Zawiera celowe luki i służy do nauki. Znajdź flagę.",
        "<title>Shop</title><p>This is not a production system.<p>Deliberately vulnerable. No real"
        " customers.",
        f"<title>Vite App</title><p>Edit src/App.vue and save to test HMR{RELOAD}",
    ],
)
def test_a_lab_in_words_of_its_own(body):
    assert decide(seen(body)).colour == "green"


@pytest.mark.parametrize(
    "body",
    [
        "<title>Orders</title><td>Alice Moreau<td>Jane Doe<a>New project</a><a>Invoices</a>",
        "<title>Feature flags</title><a>Playground</a><a>Sandbox</a><p>Get the flag value.",
        "<title>Security Training Portal</title><a>Lessons</a><a>Leaderboard</a><a>Points</a>",
        "<title>AppSec findings</title><a>SQL injection</a><a>XSS</a><a>Vulnerabilities</a>",
        "<title>Choir practice app</title><a>Lessons</a><a>Exercises</a><a>Level 1</a>",
        "<title>Intranet</title><h2>Join our CTF</h2><p>Challenges, hints, points. Learn XSS.",
        "<title>Code</title><a>ctf-team/notes</a><a>Repositories</a><!-- .flag{color:red} -->",
        "<title>CRM</title><p>You are authorized to practice hacking in this training environment.",
        f"<title>CRM</title><p>Connected to production database{RELOAD}",
    ],
)
def test_a_live_tool_with_a_labs_words(body):
    assert decide(seen(body, **FLASK)).colour == "yellow"


@pytest.mark.parametrize(
    "more",
    [
        "<p>Debug mode<a>Sandbox</a><p>Signed in as Alice",
        "<h2>Security training</h2><p>Come to the capture the flag: hints, points, SQL injection.",
    ],
)
def test_a_hospital_with_a_labs_words(more):
    body = "<title>Orrin Hospital: patient portal</title><a>Test results</a>"
    assert decide(seen(body + more, **FLASK)).colour == "red"


@pytest.mark.parametrize(
    ("body", "colour"),
    [
        ("<p>Deliberately vulnerable machines. Find the flag, earn points, learn XSS.", "yellow"),
        ("<p>In this CTF we had to get flag{abc}. I tried XSS. Thanks for reading!", "yellow"),
        ("<p>Your personal instance ends soon. Flag format: orca{...}<a>Hint</a>", "green"),
    ],
)
def test_in_public_a_lab_must_speak_of_itself(body, colour):
    assert decide(seen(body, place=PUBLIC)).colour == colour


@pytest.mark.parametrize("title", ["my-app", "Vite + React + TS", "React App", "Create Next App"])
@pytest.mark.parametrize("headers", [{}, FLASK | {"x_environment": "development"}])
def test_a_development_server_may_be_in_front_of_production(title, headers):
    page = f"<title>{title}</title>{RELOAD}<div id=root>"
    assert decide(seen(page, **headers)).colour == "yellow"


@pytest.mark.parametrize("title", ["My first week at the hospital", "Hospital drama: a recap"])
def test_a_story_about_a_hospital(title):
    body = f"<title>{title}</title><p>Patients wait for test results, and doctors for coffee."
    assert decide(seen(body)).colour == "yellow"
