"""Where the `hwtui` command starts."""

import gc


def main() -> None:
    # Start-up makes many objects and no garbage; collecting at Python's usual rate delays the first frame.
    gc.set_threshold(50_000)
    try:
        from hwtui.cli.main import main as run_command
    except KeyboardInterrupt:
        raise SystemExit(130) from None

    run_command()


if __name__ == "__main__":
    main()
