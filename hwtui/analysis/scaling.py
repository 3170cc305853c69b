"""How much of its devices' own speed a job over several of them keeps."""

import statistics

from hwtui.session.record import Session, is_cpu


def rate_scaling(session: Session) -> None:
    for result in session.results:
        if result.single is None or result.perf is None:
            continue
        per_device = [
            other.perf / other.ranks
            for other in session.results
            if other.workload == result.single
            and other.perf
            and other.ranks < result.ranks
            and (other.status, other.batch_size, other.precision)
            == ("ok", result.batch_size, result.precision)
            and is_cpu(other.device) == is_cpu(result.device)
        ]
        if per_device:
            result.scaling_pct = 100 * result.perf / (result.ranks * statistics.fmean(per_device))
