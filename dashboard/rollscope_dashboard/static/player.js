/* Keeps a cursor on an episode's traces in step with its video, and two videos in step with each other. */
window.rollscope = window.rollscope || {};
(() => {
  const PAUSE_AT_END_S = 0.8;
  const DRIFT_S = 0.12;

  function moveCursor(player, step) {
    const below = player.closest("section")?.nextElementSibling?.querySelectorAll("[data-follows] .plot") ?? [];
    for (const plot of [...player.querySelectorAll(".plot"), ...below]) placeCursor(plot, step);
  }

  function placeCursor(plot, step) {
    const layout = plot._fullLayout;
    if (!layout) return;
    let cursor = plot.querySelector(".cursor");
    if (!cursor) cursor = plot.appendChild(Object.assign(document.createElement("div"), { className: "cursor" }));
    const [from, to] = layout.xaxis.range;
    const { l, t, w, h } = layout._size;
    cursor.hidden = step < from || step > to;
    cursor.style.cssText = `left:${l + (w * (step - from)) / (to - from)}px;top:${t}px;height:${h}px`;
  }

  const videosOf = (player) => [...player.querySelectorAll("video[data-rate]")];

  function followAlone(player) {
    const [video] = videosOf(player);
    if (video?.duration) moveCursor(player, (video.currentTime / video.duration) * video.dataset.steps);
  }

  /* One clock drives both. The shorter episode waits on its last frame. */
  function followTogether(player, clock, elapsed) {
    const videos = videosOf(player);
    const steps = Number(player.dataset.together);
    const ready = videos.length === 2 && videos.every((video) => video.readyState >= 2);
    for (const video of videos) Object.assign(video, { loop: false, autoplay: false });
    if (!videos.length || (!ready && !clock.started)) return videos.forEach((video) => video.pause());
    clock.started = true;
    const rate = Number(videos[0].dataset.rate);
    if (clock.playing && ready) clock.step += elapsed * rate;
    if (clock.step > steps + PAUSE_AT_END_S * rate) clock.step = 0;
    const step = Math.min(clock.step, steps);
    for (const video of videos) {
      const share = Math.min(step / video.dataset.steps, 1);
      const time = Math.min(share * video.duration, video.duration - 0.001);
      const moving = clock.playing && share < 1;
      if (!video.seeking && Math.abs(video.currentTime - time) > (moving ? DRIFT_S : 0.02)) video.currentTime = time;
      if (moving && video.paused && !video.ended) video.play().catch(() => {});
      if (!moving && !video.paused) video.pause();
    }
    player.querySelector("[type=range]").value = step;
    player.querySelector("output").textContent = `step ${Math.round(step)}`;
    moveCursor(player, step);
  }

  // A video's controls would cover a third of it, so they appear only when wanted.
  for (const [kind, wanted] of [["pointerover", true], ["focusin", true], ["pointerout", false]]) {
    document.addEventListener(kind, ({ target, pointerType }) => {
      if (!target.matches?.("video[data-rate]") || target.closest("[data-together]")) return;
      if (wanted || pointerType === "mouse") target.controls = wanted;
    });
  }

  // A report holds each video once, however often it is shown.
  rollscope.copyTwins = () => document.querySelectorAll("[data-twin]").forEach((video) => {
    video.src = document.querySelector(`[data-film="${video.dataset.twin}"]`).src;
  });

  rollscope.startPlayers = (root) => root.querySelectorAll("[data-player]").forEach((player) => {
    const clock = { step: 0, playing: true, started: false };
    const play = (playing) => {
      clock.playing = playing;
      player.querySelector("[data-play]").textContent = playing ? "Pause" : "Play";
    };
    player.querySelector("[data-play]")?.addEventListener("click", () => play(!clock.playing));
    player.querySelector("[type=range]")?.addEventListener("input", (event) => {
      clock.step = Number(event.target.value);
      play(false);
    });
    let before = performance.now();
    requestAnimationFrame(function frame(now) {
      if (!player.isConnected) return;
      if (player.dataset.together) followTogether(player, clock, Math.min(Math.max(now - before, 0) / 1000, 0.25));
      else followAlone(player);
      before = now;
      requestAnimationFrame(frame);
    });
  });
})();
