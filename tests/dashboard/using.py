"""What a person does with the tabs, asked as the browser asks but without one."""

import html
import json
import re

from rollscope.checkpoints.checkpoint import load
from rollscope.jobs.planning import Request
from rollscope_dashboard.access.site import Site
from tests.serving import EXAMPLES
from tests.working import start


class User:
    def __init__(self, workspace):
        self.workspace, self.site = workspace, Site(workspace)

    def see(self, tab, **place):
        reply = tab.TAB.respond(self.site, None, {"place": place})
        assert "sections" in reply, reply
        return {section["name"]: html.unescape(section["html"]) for section in reply["sections"]}

    def do(self, tab, action, **fields):
        reply = tab.TAB.respond(self.site, None, {"action": action, "fields": fields})
        self.play()
        return reply

    def play(self):
        for run in self.workspace.store.runs.active():
            if self.workspace.results.batch(run.batch).kind == "stress":
                self.workspace.stresses.play(run.batch)
            self.workspace.play(run.id)

    def run(self, example, name=None, **request):
        path = example if ":" in example else EXAMPLES / example
        run = start(self.workspace, load([path]), Request(**{"episodes": 10, **request}), name)
        self.play()
        return run


def figure(section, label):
    return json.loads(re.search(rf"aria-label=\"{label}\"[^>]*data-figure='(.*?)'>", section)[1])
