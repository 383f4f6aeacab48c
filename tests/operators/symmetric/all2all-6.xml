<plan format="hcclang-plan" version="4" name="all2all-6" target="aicpu" origin="compiled" counts="any" grain="2">
  <collective kind="all2all" ranks="6"/>
  <symmetry parts="1">
    <axis id="0" stride="1" length="3"/>
    <axis id="1" stride="3" length="2"/>
  </symmetry>
  <rank id="0">
    <slot id="0" kind="scratch" blocks="6" width="1" tenant="1" axes="0 1"/>
    <slot id="1" kind="scratch" blocks="6" width="1" axes="0 1" copies="4"/>
    <queue id="0">
      <copy piece="0..1" src="0:input[0]" dst="0:output[0]"/>
      <signal to="1" flag="ready"/>
      <wait from="2" flag="ready"/>
      <signal to="2" flag="ready"/>
      <wait from="1" flag="ready"/>
      <signal to="3" flag="ready"/>
      <wait from="3" flag="ready"/>
      <signal to="4" flag="ready"/>
      <wait from="5" flag="ready"/>
      <signal to="5" flag="ready"/>
      <wait from="4" flag="ready"/>
      <signal to="2" flag="0"/>
      <wait from="1" flag="0"/>
      <copy piece="0..1" src="0:input[1]" dst="1:slot2[0]"/>
      <signal to="1" flag="1"/>
      <wait from="2" flag="1"/>
      <copy piece="0..1" src="0:slot2[2]" dst="0:output[2]"/>
      <signal to="1" flag="0"/>
      <wait from="2" flag="0"/>
      <copy piece="0..1" src="0:input[2]" dst="2:slot3[0]"/>
      <signal to="2" flag="1"/>
      <wait from="1" flag="1"/>
      <copy piece="0..1" src="0:slot3[1]" dst="0:output[1]"/>
      <signal to="3" flag="0"/>
      <wait from="3" flag="0"/>
      <copy piece="0..1" src="0:input[3]" dst="3:slot4[0]"/>
      <signal to="3" flag="1"/>
      <wait from="3" flag="1"/>
      <copy piece="0..1" src="0:slot4[3]" dst="0:output[3]"/>
      <signal to="5" flag="0"/>
      <wait from="4" flag="0"/>
      <copy piece="0..1" src="0:input[4]" dst="4:slot2[0]"/>
      <signal to="4" flag="1"/>
      <wait from="5" flag="1"/>
      <copy piece="0..1" src="0:slot2[5]" dst="0:output[5]"/>
      <signal to="4" flag="0"/>
      <wait from="5" flag="0"/>
      <copy piece="0..1" src="0:input[5]" dst="5:slot3[0]"/>
      <signal to="5" flag="1"/>
      <wait from="4" flag="1"/>
      <copy piece="0..1" src="0:slot3[4]" dst="0:output[4]"/>
    </queue>
  </rank>
</plan>
