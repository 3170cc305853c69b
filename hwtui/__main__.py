"""Where the `hwtui` command starts."""

import gc


def main() -> None:
    # Start-up makes many objects and no garbage; collecting at Python's usual rate delays the first frame.
    gc.set_threshold(50_000)
    from hwtui.cli.main import main as run_command

    run_command()


if __name__ == "__main__":
    main()
