from hashlib import sha256
from pathlib import Path

from builders.trace import Trace


class Aider(Trace):
    runtime = "aider"
    # Its folder is wherever its file lies, and it rounds its tokens.
    lacks = ("home", "folder", "failures", "tokens")

    def __init__(self, seed, cwd="/work/shop", start=None):
        super().__init__(seed, cwd, start)
        self.project = f"project-{seed}"
        self.text = f"\n# aider chat started at {self.now:%Y-%m-%d %H:%M:%S}\n\n"
        self.notice("Aider v0.86.2", "Model: anthropic/claude-sonnet-4-5 with diff edit format")
        self.id = None

    def place(self):
        return f"{self.project}/.aider.chat.history.md"

    def notice(self, *texts):
        self.text += "".join(f"> {text}  \n" for text in texts)
        return self

    def ask(self, text):
        first, *rest = (f"#### {line}  \n" for line in text.split("\n"))
        self.text += f"\n{first}"
        self.id = self.id or sha256(b" ".join(self.text.encode().split())).hexdigest()[:16]
        self.text += "".join(rest)
        return self

    def answer(self, text):
        self.text += f"\n{text}\n\n"
        return self.notice("Tokens: 1.1k sent, 20 received.")

    def run(self, command, output="", exit_code=0):
        """Aider does not log what a command printed."""
        return self.notice(command, "Run shell command? (Y)es/(N)o [Yes]: y", f"Running {command}")

    def edit(self, path, old, new):
        self.answer(f"{path}\n```\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n```")
        return self.notice(f"Applied edit to {path}")

    def data(self):
        return self.text.encode()

    def append_to(self, project):
        path = Path(project) / ".aider.chat.history.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(self.data())
        return path
