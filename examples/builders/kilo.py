from builders.opencode import OpenCode


class Kilo(OpenCode):
    runtime = "kilo"

    def place(self):
        return ".local/share/kilo/kilo.db"
