"""The manual names all that users can see, and its links lead somewhere."""

import re

from harness import markdown, robot_logs
from harness.workspace import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
REFERENCE = (CHECKOUT / "docs/reference.md").read_text()


def words_in_code(text):
    return {
        word for code in re.findall("`([^`\n]+)`", text) for word in re.findall(r"[\w.]+", code)
    }


def section(heading):
    return re.search(rf"^#+ {heading}\n(.*?)^#", REFERENCE, re.M | re.S)[1]


def test_every_call_and_argument_is_in_the_reference(db):
    calls = db.query("""
        SELECT proname, proargnames FROM pg_proc
        WHERE pronamespace = 'event_ingest'::regnamespace
          AND proname NOT IN ('handler', 'validator')
          AND coalesce(obj_description(oid, 'pg_proc'), '') NOT LIKE 'Internal%'
    """)
    documented = words_in_code(section("Calls") + section("Options of a stream"))
    assert len(calls) > 10
    assert {name for call, arguments in calls for name in (call, *arguments)} - documented == set()


def test_every_column_and_setting_is_documented(db):
    views = db.query("""
        SELECT relname, array_agg(attname::text)
        FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
        WHERE relnamespace = 'event_ingest'::regnamespace AND relkind = 'v'
          AND coalesce(obj_description(c.oid, 'pg_class'), '') NOT LIKE 'Internal%'
        GROUP BY 1
    """)
    assert len(views) == len(re.findall("^### ", REFERENCE, re.M))
    for view, columns in views:
        text = section(f"`{view}`") + (section("Options of a stream") if view == "streams" else "")
        assert set(columns) - words_in_code(text) == set(), view
    settings = db.column("SELECT name FROM pg_settings WHERE name LIKE 'event_ingest.%'")
    assert settings
    assert set(settings) <= words_in_code((CHECKOUT / "docs/operations.md").read_text())


def test_the_readme_goes_from_an_unknown_topic_to_a_stream(db, topic):
    topic.produce(robot_logs.messages(100))
    example = markdown.sql_blocks("README.md")[1]
    assert example.count(";") == 4
    table = topic.name.replace("-", "_")
    markdown.run_sql(db, example, "", {"page-views": topic.name, "page_views": table})
    db.wait_for("views")
    assert db.value("SELECT count(DISTINCT event_id) FROM views") == 100


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [
        page.name for page in PAGES[1:] if f"({page.relative_to(CHECKOUT)})" not in readme
    ] == []
