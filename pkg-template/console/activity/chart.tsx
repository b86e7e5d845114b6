import type { HourlyCount } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { number } from "../format.js";
import { Panel } from "../parts/frame.js";
import { Empty, Loaded } from "../parts/states.js";
import { useLoad } from "../use-load.js";

const HOUR = new Intl.DateTimeFormat(undefined, {
  hour: "numeric",
  minute: "2-digit",
});
const hourOf = ({ start }: HourlyCount): string => HOUR.format(new Date(start));
const callsIn = ({ allowed, denied }: HourlyCount): number => allowed + denied;
const inWords = (hour: HourlyCount): string =>
  `${hourOf(hour)}: ${number(hour.allowed)} allowed, ${number(hour.denied)} denied`;

export function HourlyChart() {
  const { client } = useAccount();
  const load = useLoad((options) => client.gate.stats(options), []);
  return (
    <Panel title="Last 24 hours">
      <Loaded load={load}>
        {({ hours }) =>
          hours.some(callsIn) ? (
            <Bars hours={hours} />
          ) : (
            <Empty title="No calls" />
          )
        }
      </Loaded>
    </Panel>
  );
}

function Bars({ hours: given }: { hours: HourlyCount[] }) {
  const hours = [...given].sort((a, b) => a.start.localeCompare(b.start));
  const peak = Math.max(...hours.map(callsIn));
  return (
    <div class="chart padded">
      <p class="totals">
        {(["allowed", "denied"] as const).map((outcome) => (
          <span key={outcome} class={outcome}>
            <strong>
              {number(hours.reduce((sum, hour) => sum + hour[outcome], 0))}
            </strong>{" "}
            {outcome}
          </span>
        ))}
      </p>
      <p class="axis">{number(peak)} an hour</p>
      <svg
        viewBox={`0 0 ${hours.length} 1`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`Calls by the hour. ${hours.filter(callsIn).map(inWords).join(". ")}`}
      >
        {hours.map((hour, x) => (
          <g
            key={hour.start}
            transform={`translate(${x + 0.15} 1) scale(1 -1)`}
          >
            <title>{inWords(hour)}</title>
            <rect class="allowed" width="0.7" height={hour.allowed / peak} />
            <rect
              class="denied"
              width="0.7"
              y={hour.allowed / peak}
              height={hour.denied / peak}
            />
          </g>
        ))}
      </svg>
      <p class="axis">
        <span>24 h ago</span>
        <span>12 h ago</span>
        <span>Now</span>
      </p>
    </div>
  );
}
