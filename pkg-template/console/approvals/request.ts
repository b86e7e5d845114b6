import type { Approval, ApprovalReview } from "../../lib/index.js";

/** A request as it was last read. */
export interface Request {
  approval: Approval;
  review: ApprovalReview;
}
