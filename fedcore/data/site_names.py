"""What a site may be called: its name becomes a folder, and a word in every log."""

from fedcore.data.problems import shown

MAX_CHARACTERS = 60  # at four bytes each, still a file name


def name_problem(name: str) -> str | None:
    """Say why `name` cannot be a site's, or return None."""
    fits = 0 < len(name) <= MAX_CHARACTERS and name.isprintable()
    if fits and name.strip(". ") and not set(name) & set("/\\"):
        return None
    return (
        f"A site cannot be called {shown(name)}. A name has 1 to {MAX_CHARACTERS} visible "
        "characters, not only dots, and no slash."
    )
