"""The Gradio page."""

from __future__ import annotations

import gradio as gr

from rollscope_dashboard.access.site import Site
from rollscope_dashboard.server.endpoints import add_endpoints
from rollscope_dashboard.tabs import checkpoints, compare, evaluate, results
from rollscope_dashboard.ui import assets
from rollscope_dashboard.ui.rendering import compile_templates, render

_TABS = {"checkpoints": checkpoints, "evaluate": evaluate, "results": results, "compare": compare}


def head() -> str:
    styles = assets.read("content.css", "page.css")
    scripts = assets.read("charts.js", "player.js", "panel.js", "upload.js", "share.js")
    return f"<style>{styles}</style><script>{scripts}</script>"


def theme() -> gr.themes.Base:
    """With the reader's own fonts, so that the page asks nothing of any other host."""
    return gr.themes.Base(
        primary_hue="indigo",
        neutral_hue="slate",
        radius_size="md",
        font=[gr.themes.Font(name) for name in ("Inter", "system-ui", "sans-serif")],
        font_mono=[gr.themes.Font("monospace")],
    ).set(
        body_background_fill="#f6f7fb",
        body_background_fill_dark="#0d1220",
        block_background_fill_dark="#161d2f",
        input_background_fill="#ffffff",
        input_background_fill_dark="#0d1220",
        input_border_width="1px",
        button_primary_background_fill="#4f46e5",
        button_primary_background_fill_dark="#5b54ee",
        block_title_text_weight="500",
        block_radius="12px",
        input_radius="8px",
        block_info_text_color="*neutral_500",
    )


def build_page(site: Site) -> gr.Blocks:
    compile_templates()
    with gr.Blocks(title="Rollscope", analytics_enabled=False, fill_width=True) as page:
        gr.HTML(html_template=str(render("frames.masthead")), js_on_load=None, apply_default_css=False)
        with gr.Tabs(elem_id="tabs", overflow_behavior="wrap"):
            for name, module in _TABS.items():
                with gr.Tab(name.title(), id=name, elem_id=f"tab-{name}"):
                    module.build(site)
        add_endpoints(site)
    return page
