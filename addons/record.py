"""Record model calls with stock mitmproxy.

mitmdump -s addons/record.py --set wirewitness_out=DIR
"""

from wirewitness.recorder.stock import Stock

addons = [Stock()]
