"""Both mounts admit staff and nobody else."""

import page
from fastapi.testclient import TestClient

page.staff_sessions["s1"] = "ann"
for browser in (TestClient(page.app), page.site.test_client(use_cookies=False)):
    assert browser.get("/perdure/", headers={"Cookie": "session=s1"}).status_code == 200
    assert browser.get("/perdure/", headers={"Cookie": "session=s2"}).status_code == 403
page.dashboard.close()
