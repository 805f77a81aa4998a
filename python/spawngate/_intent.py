"""`Intent`, which is made at its first use: importing `enum` takes longer than all the rest of this package."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    import enum

    class Intent(str, enum.Enum):
        INTERACTIVE = "interactive"
        USER_RESUME = "user-resume"
        AUTOMATIC_RESTORE = "automatic-restore"
        AUTOMATION = "automation"

else:

    def __getattr__(name: str) -> object:
        if name != "Intent":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import enum

        class Intent(str, enum.Enum):
            """Why a client wants a process. The plain strings work as well."""

            __qualname__ = "Intent"
            __str__ = str.__str__

            INTERACTIVE = "interactive"
            USER_RESUME = "user-resume"
            AUTOMATIC_RESTORE = "automatic-restore"
            AUTOMATION = "automation"

        # Two threads may get here together, and both must have the same class.
        return globals().setdefault("Intent", Intent)
