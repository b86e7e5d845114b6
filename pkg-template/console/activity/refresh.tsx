export function Refresh({ onClick }: { onClick(): void }) {
  return (
    <button type="button" class="button small" onClick={onClick}>
      Refresh
    </button>
  );
}
