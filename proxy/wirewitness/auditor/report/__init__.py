"""An audit for people and for machines."""

from wirewitness.auditor.report.junit import junit
from wirewitness.auditor.report.markdown import markdown
from wirewitness.auditor.report.terminal import terminal

__all__ = ["junit", "markdown", "terminal"]
