"""News of a load, for whoever shows it."""

from swarm.plan.plan import Device, Plan


class Observer:
    """Ignores everything. Override what you want to show. Calls may come from any thread."""

    def note(self, text: str) -> None:
        """Something worth a line, such as the size of a download."""

    def planned(self, plan: Plan) -> None:
        pass

    def pushed(self, device: Device, sent_bytes: int, total_bytes: int) -> None:
        pass
