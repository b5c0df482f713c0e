"""The status page, in Chromium."""

from selenium.webdriver.common.by import By

import sample_schema
from harness import LONG_TIMEOUT_OPTIONS, wait_until
from harness.browser import open_browser

PASSWORD = "clé: secret"
MARKUP = "<img src=x onerror=alert(1)>"
PREFIXES = sample_schema.build_prefix("hot = 5/1m") + "[prefix <i>tag]\ntable = tags\nkey = name\n"


def test_the_page_follows_traffic_and_shows_keys_as_text_after_authentication(db, seawall):
    db.sql(sample_schema.SCHEMA + "CREATE TABLE tags (name text PRIMARY KEY)")
    node = seawall(PREFIXES, http_password=PASSWORD, **LONG_TIMEOUT_OPTIONS)
    client = node.wire()
    client.run(f"SELECT * FROM tags WHERE name = '{MARKUP}'")
    origin = f"http://{node.host}:{node.http_port}/"

    with open_browser() as browser:

        def query_all(selector, expression="found.textContent"):
            script = (
                f"return [...document.querySelectorAll('{selector}')].map(found => {expression})"
            )
            return browser.execute_script(script)

        def chart_shows_hits():
            client.run(*[sample_schema.select_product()] * 10)
            return any(
                query_all(
                    "#sources polygon.local", "found.getBBox().width * found.getBBox().height"
                )
            )

        browser.get(origin)
        wait_until(chart_shows_hits)
        assert query_all("#state") == ["ready"] and query_all("#total") != ["0"]
        assert query_all("#prefixes td:first-child") == ["product", "<i>tag"]
        assert query_all("#prefixes .pill") == ["cached", "cached"]
        assert "Redisup" in query_all("#health tr") and query_all("#keys td") == []
        assert [line for line in browser.get_log("browser") if "favicon" not in str(line)] == []

        field = browser.find_element(By.TAG_NAME, "input")
        field.send_keys("wrong\n")
        wait_until(lambda: "http_password" in query_all("#refusal")[0])
        assert query_all("#keys td") == []
        field.send_keys(PASSWORD + "\n")
        wait_until(lambda: query_all("#hot td:first-child") == ["product:42"])
        assert query_all("#absent td") == [f"<i>tag:{MARKUP}", "1"] and query_all("img, i") == []
        fetched = browser.execute_script("return performance.getEntriesByType('resource')")
        assert fetched and all(entry["name"].startswith(origin) for entry in fetched)

        node.stop()
        wait_until(lambda: query_all("#state") == ["no answer"])
