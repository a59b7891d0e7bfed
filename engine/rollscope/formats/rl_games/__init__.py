"""The `.pth` files of rl_games."""

from rollscope.formats.rl_games.format import RlGames

FORMAT = RlGames()
