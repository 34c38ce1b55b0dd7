"""The kind of output that a model gives."""

OutputSetting = str | None


def checked_output(output: OutputSetting) -> OutputSetting:
    return output
